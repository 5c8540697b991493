package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/text/truncate"
)

const patchHelp = `Edit a text file in the sandbox by replacing one exact piece of text.
old_string must be in the file exactly once, with the same spaces and indentation, and without read_file's line numbers. If it is there more often, include neighbouring lines or set replace_all.
When it does not match, the file is left unchanged and the result says why. Otherwise the result shows the edited lines, so there is no need to read the file again.`

const (
	maxPatchFile = httpapi.MaxJSON
	// An excerpt has contextLines on each side of the edit, and at most shownLines in all.
	contextLines = 2
	shownLines   = 30
	shownPlaces  = 10
)

type patchArgs struct {
	Path       string `json:"path" jsonschema:"The file: absolute, or relative to the shell's current folder."`
	Old        string `json:"old_string" jsonschema:"The exact text to replace. It may span lines."`
	New        string `json:"new_string" jsonschema:"The text to put in its place. Empty deletes it."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence."`
}

func (t *tools) patch(ctx context.Context, in invocation, args patchArgs) (string, error) {
	done, err := t.startEdit(ctx)
	if err != nil {
		return "", err
	}
	defer done()
	// The absolute path stays the same if a command changes the shell's folder meanwhile.
	info, err := t.service.Stat(ctx, in.at(args.Path))
	if err != nil {
		return "", explainPath(err, args.Path)
	}
	file := truncate.Limited{Limit: maxPatchFile}
	if err := t.service.ReadFile(ctx, in.at(info.Path), &file); errors.Is(err, truncate.ErrFull) {
		return "", fmt.Errorf("%s is over patch's limit of %d MB; edit it with sed in the terminal tool", info.Path, maxPatchFile>>20)
	} else if err != nil {
		return "", err
	}
	e, err := replace(string(file.Data), args)
	if err != nil {
		return "", fmt.Errorf("%s was not changed: %w", info.Path, err)
	}
	if _, err := t.service.WriteFile(ctx, in.at(info.Path), strings.NewReader(e.text)); err != nil {
		return "", err
	}
	var text report
	text.block(fmt.Sprintf("Replaced %s in %s.", plural(e.count, "occurrence"), info.Path))
	text.block(excerpt(e.text, e.firstLine-contextLines, e.lastLine+contextLines))
	return text.String(), nil
}

// edit is a changed text, and the lines that the first replacement takes up in it.
type edit struct {
	text                       string
	count, firstLine, lastLine int
}

func replace(text string, args patchArgs) (edit, error) {
	from, to := args.Old, args.New
	switch from {
	case "":
		return edit{}, errors.New("old_string is empty; to insert text, replace a neighbouring line with itself and the new text, and to make a file use write_file")
	case to:
		return edit{}, errors.New("old_string and new_string are the same")
	}
	// read_file does not show carriage returns, so a model cannot know to write them.
	if crlf := strings.Count(text, "\r\n"); crlf > 0 && !strings.Contains(from+to, "\r") {
		withCR := strings.NewReplacer("\n", "\r\n")
		if crlf == strings.Count(text, "\n") || !strings.Contains(text, from) {
			from, to = withCR.Replace(from), withCR.Replace(to)
		}
	}
	at := strings.Index(text, from)
	if at < 0 {
		return edit{}, notFound(text, args.Old)
	}
	if !args.ReplaceAll && strings.Contains(text[at+1:], from) {
		return edit{}, fmt.Errorf("old_string is there more than once (at lines %s); include neighbouring lines to make it unique, or set replace_all", places(text, from))
	}
	e := edit{count: strings.Count(text, from), firstLine: lineAt(text, at)}
	if len(text)+e.count*(len(to)-len(from)) > 2*maxPatchFile {
		return edit{}, fmt.Errorf("the result would be over %d MB; use sed in the terminal tool", 2*maxPatchFile>>20)
	}
	e.text, e.lastLine = strings.ReplaceAll(text, from, to), e.firstLine+strings.Count(strings.TrimSuffix(to, "\n"), "\n")
	return e, nil
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// places lists the numbers of the first few lines on which part starts.
func places(text, part string) string {
	var lines []string
	for at := 0; ; at++ {
		next := strings.Index(text[at:], part)
		if next < 0 {
			return strings.Join(lines, ", ")
		}
		if len(lines) == shownPlaces {
			return strings.Join(lines, ", ") + " and more"
		}
		at += next
		lines = append(lines, strconv.Itoa(lineAt(text, at)))
	}
}

// notFound returns an error that shows the text which was probably meant: around the line that is most like
// the longest line of old.
func notFound(text, old string) error {
	wanted := strings.Split(strings.TrimSuffix(old, "\n"), "\n")
	longest := slices.MaxFunc(wanted, func(a, b string) int { return len(strings.TrimSpace(a)) - len(strings.TrimSpace(b)) })
	pieces := map[string]bool{}
	for piece := range trigrams(longest) {
		pieces[piece] = true
	}
	n, closest, best := 0, 0, len(pieces)/2
	shared := map[string]bool{}
	for line := range strings.Lines(text) {
		n++
		clear(shared)
		for piece := range trigrams(line) {
			if pieces[piece] {
				shared[piece] = true
			}
		}
		if len(shared) > best {
			closest, best = n, len(shared)
		}
	}
	if closest == 0 {
		return errors.New("old_string is not in it; use read_file or search_files, and copy the text exactly")
	}
	first := closest - slices.Index(wanted, longest)
	return fmt.Errorf("old_string is not in it. The closest text is below; copy it exactly, with its indentation and without the line numbers\n%s", excerpt(text, first, first+len(wanted)-1))
}

// trigrams yields each run of three bytes in a line, ignoring indentation.
func trigrams(line string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := strings.TrimSpace(line); len(rest) >= 3 && yield(rest[:3]); {
			rest = rest[1:]
		}
	}
}

// excerpt numbers the lines from first to last, as far as the text has them.
func excerpt(text string, first, last int) string {
	var out report
	first = max(first, 1)
	n := 0
	lines := lineWriter{width: lineWidth, each: func(line string) bool {
		if n++; n == first+shownLines {
			out.note("...")
			return false
		}
		if n >= first {
			out.numbered(n, line)
		}
		return n < last
	}}
	_, _ = io.WriteString(&lines, text) // The only possible error is errEnough.
	lines.flush()
	return out.String()
}
