package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

const searchHelp = `Search the sandbox's files, through all subfolders.
With target=content (the default), pattern is a regular expression, and each match comes back as path:line:text.
With target=files, pattern is a glob such as *.py or src/*_test.go, and the matching paths come back.
Binary files and the folders .git, node_modules, __pycache__, .venv and .cache are left out, unless path points into one.`

const (
	targetContent = "content"
	targetFiles   = "files"

	defaultMatches = 100
	matchWidth     = 500
	maxContext     = 20
	maxGlobs       = 64
	searchTimeout  = time.Minute
)

type searchArgs struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression (escape characters such as ( [ . with a backslash), or a glob when target is files."`
	Target     string `json:"target,omitempty" jsonschema:"Whether to look inside files or at their names. Default: content."`
	Path       string `json:"path,omitempty" jsonschema:"The folder or file to search. Default: the shell's current folder."`
	Glob       string `json:"file_glob,omitempty" jsonschema:"Look only inside files whose name matches, such as *.go or *.{ts,tsx}."`
	IgnoreCase bool   `json:"ignore_case,omitempty" jsonschema:"Match upper and lower case alike."`
	Context    int    `json:"context,omitempty" jsonschema:"Lines to show before and after each match, up to 20."`
	Limit      int    `json:"limit,omitempty" jsonschema:"The most lines to return. Default: 100."`
}

// grepScript takes the pattern, grep's flags, and then find's arguments. It works with busybox, and uses Perl
// syntax if grep supports it. A pattern that grep cannot compile is searched as plain text, and the exit code
// is then exitPlainText.
const grepScript = `p=$1 f=$2 s=-E; shift 2; echo | grep -P '' >/dev/null 2>&1 && s=-P
echo | grep $s -e "$p" >/dev/null 2>&1; [ $? -ne 2 ] || s=-F
find "$@" -exec grep $s $f -e "$p" {} +; code=$?; [ $s = -F ] && exit 3; exit $code`

const exitPlainText = 3

func (t *tools) search(ctx context.Context, in invocation, args searchArgs) (string, error) {
	if args.Pattern == "" {
		return "", errors.New("pattern is empty; to list every file, use target=files with the pattern *")
	}
	args.Path = cmp.Or(args.Path, ".")
	root, err := t.service.Stat(ctx, in.at(args.Path))
	if err != nil {
		return "", explainPath(err, args.Path)
	}
	limit := cmp.Or(max(args.Limit, 0), defaultMatches)
	var found []string
	size := 0
	lines := lineWriter{width: matchWidth, each: func(line string) bool {
		if size += len(line); len(found) == limit || size > httpapi.MaxOutput {
			return false
		}
		found = append(found, strings.TrimPrefix(line, "./"))
		return true
	}}
	stderr := truncate.New(matchWidth)
	result, err := t.service.Exec(ctx,
		sandbox.Command{Task: in.task, Argv: searchCommand(args, root), Stateless: true, Timeout: new(searchTimeout)},
		sandbox.Streams{Stdout: &lines, Stderr: stderr, Progress: in.progress})
	if err != nil && !lines.enough {
		return "", err
	}

	var text report
	if args.Target == targetFiles {
		slices.Sort(found)
	}
	text.block(strings.Join(found, "\n"))
	switch warning, _ := stderr.Text(); {
	case lines.enough:
		text.note(fmt.Sprintf("only the first %s; narrow the pattern, path or file_glob, or raise limit", plural(len(found), "line")))
	case result.TimedOut:
		text.note("the search was stopped after a minute; narrow the path")
	case warning != "":
		text.note("the search may be incomplete: " + strings.TrimSpace(warning))
	case len(found) == 0:
		text.note("no matches in " + root.Path)
	}
	if result.ExitCode == exitPlainText {
		text.note("the pattern is not a valid regular expression, so it was taken as plain text; to look for file names, use target=files")
	}
	text.notices(result.Notices)
	return text.String(), nil
}

// searchCommand passes the model's text as arguments, so no shell ever reads it.
func searchCommand(args searchArgs, root sandbox.FileInfo) []string {
	start := root.Path
	if args.Path == "." {
		start = "."
	} else if isRelative(args.Path) {
		start = "./" + strings.TrimPrefix(args.Path, "./")
	}
	find := []string{"-H", start}
	if root.Type == sandbox.TypeFolder {
		find = append(find, "-mindepth", "1", "(", "-path", "/proc", "-o", "-path", "/sys")
		for _, name := range []string{".git", "node_modules", "__pycache__", ".venv", ".cache"} {
			find = append(find, "-o", "-name", name)
		}
		find = append(find, ")", "-prune", "-o")
	}
	find = append(find, "-type", "f")
	if args.Target == targetFiles {
		return slices.Concat([]string{"find"}, find, globTests(args.Pattern, args.IgnoreCase), []string{"-print"})
	}
	flags := "-nHIs"
	if args.IgnoreCase {
		flags += "i"
	}
	if args.Context > 0 {
		flags += " -C " + strconv.Itoa(min(args.Context, maxContext))
	}
	return slices.Concat([]string{"sh", "-c", grepScript, "search", args.Pattern, flags}, find, globTests(cmp.Or(args.Glob, "*"), false))
}

// globTests turns a glob into tests for find, whose * also crosses folders and which has no braces.
func globTests(glob string, ignoreCase bool) []string {
	prefix := "-"
	if ignoreCase {
		prefix = "-i"
	}
	var tests []string
	for _, g := range expandGlob(strings.TrimPrefix(glob, "./")) {
		switch {
		case strings.HasPrefix(g, "/"):
			tests = append(tests, "-o", prefix+"path", g)
		case strings.Contains(g, "/"):
			tests = append(tests, "-o", prefix+"path", "*/"+g)
		default:
			tests = append(tests, "-o", prefix+"name", g)
		}
	}
	return slices.Concat([]string{"("}, tests[1:], []string{")"})
}

// expandGlob expands {a,b}, and expands **/ to both no folder and any folder.
func expandGlob(glob string) []string {
	var done []string
	for todo := []string{strings.ReplaceAll(glob, "**/", "{,*/}")}; len(todo) > 0; todo = todo[1:] {
		before, rest, _ := strings.Cut(todo[0], "{")
		choices, after, closed := strings.Cut(rest, "}")
		if !closed || len(done)+len(todo)+strings.Count(choices, ",") > maxGlobs {
			done = append(done, todo[0])
			continue
		}
		for choice := range strings.SplitSeq(choices, ",") {
			todo = append(todo, before+choice+after)
		}
	}
	return done
}
