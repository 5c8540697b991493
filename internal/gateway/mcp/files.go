package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/plaintext"
)

const readHelp = `Read a text file in the sandbox, see an image (PNG, JPEG, GIF, WebP, up to 3.75 MB), or list a folder.
Each line comes back as its number, a tab and its text; the number and the tab are not part of the file.
One call returns up to 2,000 lines or nearly 50,000 characters, and says which offset to pass for the rest. Very long lines are cut; search_files shows any part of one.`

const (
	defaultLines = 2000
	lineWidth    = 2000
	// countAhead is how many bytes past the shown lines are read, only to count the file's lines.
	countAhead = 4 << 20
	maxEntries = 500
)

type readArgs struct {
	Path   string `json:"path" jsonschema:"The file or folder: absolute, or relative to the shell's current folder."`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line to show, counted from 1. Default: 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"The most lines to show. Default: 2000."`
}

// page collects the lines of a file that one result shows.
type page struct {
	lines        lineWriter
	text         report
	first, limit int
	// seen counts the file's lines so far, and last is the number of the last one shown.
	seen, last int
	full       bool
	ahead      int
}

func (p *page) Write(data []byte) (int, error) {
	if p.full {
		if p.ahead += len(data); p.ahead > countAhead {
			return 0, errEnough
		}
	}
	return p.lines.Write(data)
}

func (p *page) add(line string) bool {
	p.seen++
	if p.seen >= p.first && !p.full {
		if p.full = p.seen-p.first >= p.limit || !p.text.hasRoom(line); !p.full {
			p.text.numbered(p.seen, line)
			p.last = p.seen
		}
	}
	return true
}

func (t *tools) readFile(ctx context.Context, in invocation, args readArgs) (string, error) {
	if args.Offset < 0 || args.Limit < 0 {
		return "", errors.New("offset and limit cannot be negative; for the end of a file, run tail with the terminal tool")
	}
	p := &page{first: max(args.Offset, 1), limit: cmp.Or(args.Limit, defaultLines)}
	p.lines = lineWriter{width: lineWidth, each: p.add}
	decoder := plaintext.NewDecoder(p)
	file := &imageOrText{text: decoder}
	err := t.service.ReadFile(ctx, in.at(args.Path), file)
	if err == nil {
		err = file.decide()
	}
	if err == nil {
		err = decoder.Flush()
	}
	switch {
	case err == nil && file.kind != "":
		return file.show(in, args.Path)
	case errors.Is(err, errLargeImage):
		return "", largeImageError(args.Path)
	case sandbox.CodeOf(err) == sandbox.CodeIsFolder:
		return t.listFolder(ctx, in.at(args.Path))
	case errors.Is(err, plaintext.ErrBinary):
		return "", fmt.Errorf("%s is a binary file; look at it with the terminal tool (file, od -c, base64)", args.Path)
	case errors.Is(err, errEnough):
		p.text.note(fmt.Sprintf("lines %d-%d of more than %d; offset=%d shows the next", p.first, p.last, p.seen, p.last+1))
		return p.text.String(), nil
	case err != nil:
		return "", explainPath(err, args.Path)
	}
	p.lines.flush()
	switch {
	case p.seen == 0:
		p.text.note("the file is empty")
	case p.first > p.seen:
		return "", fmt.Errorf("offset %d is past the end: %s has %s", p.first, args.Path, plural(p.seen, "line"))
	case p.last < p.seen:
		p.text.note(fmt.Sprintf("lines %d-%d of %d; offset=%d shows the next", p.first, p.last, p.seen, p.last+1))
	}
	return p.text.String(), nil
}

func isRelative(path string) bool {
	return !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "~")
}

// explainPath names the usual cause of a file that is not found: an earlier cd.
func explainPath(err error, path string) error {
	if sandbox.CodeOf(err) == sandbox.CodeNotFound && isRelative(path) {
		return fmt.Errorf("%w (a relative path starts at the shell's current folder, which cd changes)", err)
	}
	return err
}

func (t *tools) listFolder(ctx context.Context, at sandbox.Path) (string, error) {
	entries, err := t.service.ListFolder(ctx, at)
	if err != nil {
		return "", err
	}
	var text report
	text.note(fmt.Sprintf("%s is a folder with %s", at.Path, plural(len(entries), "item")))
	for shown, e := range entries {
		row := formatEntry(e)
		if shown == maxEntries || !text.hasRoom(row) {
			text.note(fmt.Sprintf("only the first %d are shown; find others with search_files and target=files", shown))
			break
		}
		text.block(row)
	}
	return text.String(), nil
}

func formatEntry(e sandbox.FileInfo) string {
	switch e.Type {
	case sandbox.TypeFolder:
		return e.Name + "/"
	case sandbox.TypeLink:
		return e.Name + " -> " + e.Target
	default:
		return fmt.Sprintf("%s  (%s)", e.Name, plural(int(e.Size), "byte"))
	}
}

const writeHelp = `Create a file in the sandbox, or replace all of an existing one, with exactly the given content.
Missing folders are made, and an existing file keeps its permissions. To change part of a file, use patch.`

type writeArgs struct {
	Path    string `json:"path" jsonschema:"The file: absolute, or relative to the shell's current folder."`
	Content string `json:"content" jsonschema:"The whole text of the file. No newline is added at its end."`
}

func (t *tools) writeFile(ctx context.Context, in invocation, args writeArgs) (string, error) {
	info, err := t.service.WriteFile(ctx, in.at(args.Path), strings.NewReader(args.Content))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Wrote %s to %s.", plural(len(args.Content), "byte"), info.Path), nil
}
