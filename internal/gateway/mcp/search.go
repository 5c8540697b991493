package mcp

import (
	"context"
	"fmt"
	"strings"

	"hermes-supervisor/internal/text/search"
)

const searchHelp = `Search the sandbox's files, through all subfolders.
With target=content (the default), pattern is a regular expression for one line (RE2: no lookaround or backreferences), and each match comes back as path:line:text.
With target=files, pattern is a glob such as *.py or src/*_test.go, and the matching paths come back.
Binary files and the folders .git, node_modules, __pycache__, .venv and .cache are left out, unless path points into one.`

const (
	targetContent = "content"
	targetFiles   = "files"
)

type searchArgs struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression (escape characters such as ( [ . with a backslash), or a glob when target is files."`
	Target     string `json:"target,omitempty" jsonschema:"Whether to look inside files or at their names. Default: content."`
	Path       string `json:"path,omitempty" jsonschema:"The folder or file to search. Default: the shell's current folder."`
	Glob       string `json:"file_glob,omitempty" jsonschema:"Look only inside files whose name matches, such as *.go or *.{ts,tsx}."`
	Literal    bool   `json:"literal,omitempty" jsonschema:"Take the pattern as plain text."`
	IgnoreCase bool   `json:"ignore_case,omitempty" jsonschema:"Match upper and lower case alike."`
	Context    int    `json:"context,omitempty" jsonschema:"Lines to show before and after each match, up to 20."`
	Limit      int    `json:"limit,omitempty" jsonschema:"The most lines to return. Default: 100."`
}

// wordEdges turns the word boundaries of `grep -E` into Go's, where \< is a plain <.
var wordEdges = strings.NewReplacer(`\\`, `\\`, `\<`, `\b`, `\>`, `\b`)

func (t *tools) search(ctx context.Context, in invocation, args searchArgs) (string, error) {
	query := search.Query{
		Pattern: args.Pattern, Names: args.Target == targetFiles, Literal: args.Literal, IgnoreCase: args.IgnoreCase,
		Glob: args.Glob, Context: args.Context, Limit: args.Limit,
	}
	found, err := t.service.Search(ctx, in.at(args.Path), query)
	if err != nil {
		return "", explainPath(err, args.Path)
	}
	if wider, remark := secondReading(query); len(found.Lines) == 0 && !found.TimedOut && remark != "" {
		if again, err := t.service.Search(ctx, in.at(args.Path), wider); err == nil && len(again.Lines) > 0 {
			return describeSearch(wider, again) + "\n[" + remark + "]", nil
		}
	}
	return describeSearch(query, found), nil
}

// secondReading returns what a query that found nothing may have meant, and a remark that says so. With no
// remark there is no such reading.
func secondReading(query search.Query) (wider search.Query, remark string) {
	switch edges := wordEdges.Replace(query.Pattern); {
	case query.Literal:
	case query.Names && !strings.ContainsAny(query.Pattern, "*?{"):
		query.Pattern, query.Literal, query.IgnoreCase = strings.TrimSuffix(strings.TrimSpace(query.Pattern), "/"), true, true
		return query, "no file has exactly that name; these names contain it"
	case !query.Names && edges != query.Pattern:
		query.Pattern = edges
		return query, `\< and \> were taken as the edges of a word`
	}
	return query, ""
}

func describeSearch(query search.Query, found search.Result) string {
	var text report
	shown := 0
	for i, line := range found.Lines {
		row := formatLine(line)
		if query.Context > 0 && !query.Names && i > 0 && (found.Lines[i-1].Path != line.Path || found.Lines[i-1].Number+1 != line.Number) {
			row = "--\n" + row
		}
		if !text.hasRoom(row) {
			break
		}
		text.block(row)
		shown++
	}
	switch {
	case shown < len(found.Lines):
		text.note(fmt.Sprintf("only the first %s fit in a result; narrow the pattern, path or file_glob", plural(shown, "line")))
	case found.Truncated:
		text.note(fmt.Sprintf("only the first %s; narrow the pattern, path or file_glob, or raise limit", plural(shown, "line")))
	case found.TimedOut:
		text.note("the search was stopped after a minute; narrow the path")
	case len(found.Unreadable) > 0:
		text.note("the search may be incomplete: " + strings.Join(found.Unreadable, "; "))
	}
	if shown == 0 && !found.TimedOut {
		explainNoMatch(&text, query, found)
	}
	if found.PlainText {
		text.note("the pattern is not a valid regular expression, so it was taken as plain text; to look for file names, use target=files")
	}
	return text.String()
}

func formatLine(line search.Line) string {
	switch {
	case line.Number == 0:
		return line.Path
	case line.Context:
		return fmt.Sprintf("%s-%d-%s", line.Path, line.Number, line.Text)
	}
	return fmt.Sprintf("%s:%d:%s", line.Path, line.Number, line.Text)
}

func explainNoMatch(text *report, query search.Query, found search.Result) {
	text.note("no matches in " + found.Root)
	switch {
	case query.Glob != "" && found.Files == 0:
		text.note("no file matches file_glob, which covers the whole name: write *.py, or *.{py,js} for several kinds")
	case query.Literal || found.PlainText:
	case query.Names && (strings.ContainsAny(query.Pattern, `\^$|`) || strings.Contains(query.Pattern, ".*")):
		text.note("with target=files the pattern is a glob such as *.py, not a regular expression")
	case !query.Names && strings.ContainsAny(query.Pattern, `\()[]{}*+?$|`):
		text.note("the pattern was taken as a regular expression; for exactly this text, set literal=true")
	}
	if len(found.LinkedFolders) > 0 {
		text.note("links to folders are searched only when given as path, for example: " + strings.Join(found.LinkedFolders, ", "))
	}
}
