// Package search finds lines and names in a tree of files, in bounded memory. It matches the text as package
// plaintext defines it, and depends on no program or locale.
package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/text/plaintext"
)

const (
	// Timeout is how long a search runs before it returns what it has.
	Timeout = time.Minute

	defaultLimit = 100
	maxContext   = 20
	// maxBytes bounds the paths and text of a result, whatever its limit.
	maxBytes = 1 << 20
	// maxNamed bounds each list of what was passed over.
	maxNamed = 3
)

// skipped are the folders that are searched only when the root is in one.
var skipped = []string{".git", "node_modules", "__pycache__", ".venv", ".cache"}

// Query says what to look for.
type Query struct {
	// Pattern is a regular expression for one line, or with Names a glob.
	Pattern string `json:"pattern"`
	// Names looks at the files' paths, and not inside them.
	Names bool `json:"names,omitempty"`
	// Literal takes Pattern as plain text. With Names, it is any part of a name, and folders count too.
	Literal    bool `json:"literal,omitempty"`
	IgnoreCase bool `json:"ignore_case,omitempty"`
	// Glob, if set, leaves out the files that it does not match.
	Glob string `json:"file_glob,omitempty"`
	// Context is how many lines to add before and after each match, up to 20.
	Context int `json:"context,omitempty"`
	// Limit is the most lines to return. The default is 100.
	Limit int `json:"limit,omitempty"`
}

// Line is a line of a file, or with Query.Names only a path.
type Line struct {
	Path   string `json:"path"`
	Number int    `json:"line,omitempty"`
	Text   string `json:"text,omitempty"`
	// Context marks a line that is only near a match.
	Context bool `json:"context,omitempty"`
}

// Result is what a search found, and what it passed over.
type Result struct {
	// Root is the absolute path that was searched.
	Root  string `json:"root"`
	Lines []Line `json:"lines"`
	// Files counts the files that passed Query.Glob.
	Files     int  `json:"files"`
	Truncated bool `json:"truncated,omitempty"`
	TimedOut  bool `json:"timed_out,omitempty"`
	// PlainText says that the pattern is no regular expression, and was taken as Literal.
	PlainText bool `json:"plain_text,omitempty"`
	// Unreadable has the first few errors, and LinkedFolders the first few links that were not followed.
	Unreadable    []string `json:"unreadable,omitempty"`
	LinkedFolders []string `json:"linked_folders,omitempty"`
}

// Entry is a name in a folder.
type Entry struct {
	Name string
	Type fs.FileMode
}

// Tree is the files to search, by absolute path. An error that wraps ErrTreeLost ends the search.
type Tree interface {
	// Type returns a file's type, following links.
	Type(path string) (fs.FileMode, error)
	// List passes a folder's entries to each, in one batch or more, and stops at its first error.
	List(path string, each func([]Entry) error) error
	// Read copies a regular file to w, and stops at its first error.
	Read(path string, w io.Writer) error
}

// ErrTreeLost marks a failure of the whole Tree, as opposed to one file's.
var ErrTreeLost = errors.New("the search could not go on")

var errFull = errors.New("the result is full")

// Search is a compiled query. It runs once.
type Search struct {
	query       Query
	names, only *glob
	scanner     scanner
	decoder     *plaintext.Decoder

	tree   Tree
	result Result
	size   int
}

// Compile checks a query. Its error says what to write instead.
func Compile(query Query) (s *Search, err error) {
	switch {
	case query.Pattern == "":
		return nil, errors.New("pattern is empty; to list every file, use target=files with the pattern *")
	case len(query.Pattern)+len(query.Glob) > maxPattern:
		return nil, fmt.Errorf("the pattern is over %d kB; search for a part of it", maxPattern>>10)
	}
	query.Limit = cmp.Or(max(query.Limit, 0), defaultLimit)
	s = &Search{query: query}
	if s.only, err = compileGlob(query.Glob, false); err != nil {
		return nil, err
	}
	switch {
	case query.Names && query.Literal:
		s.names, err = compileGlob("*"+quoteGlob(query.Pattern)+"*", query.IgnoreCase)
	case query.Names:
		s.names, err = compileGlob(query.Pattern, query.IgnoreCase)
	default:
		s.scanner = scanner{context: min(max(query.Context, 0), maxContext), emit: s.add}
		s.decoder = plaintext.NewDecoder(&s.scanner)
		s.scanner.pattern, s.result.PlainText, err = compilePattern(query)
	}
	return s, err
}

// Run searches the file or folder at root. The result's paths start with typed, the caller's spelling of root,
// if that is relative.
func (s *Search) Run(ctx context.Context, tree Tree, root, typed string) (Result, error) {
	kind, err := tree.Type(root)
	if err != nil {
		return Result{}, err
	}
	shown := root
	if !strings.HasPrefix(typed, "/") && !strings.HasPrefix(typed, "~") {
		shown = path.Clean(typed)
	}
	limited, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	s.tree, s.result.Root, s.scanner.stopped = tree, root, limited.Err
	switch err = s.visit(limited, root, shown, kind); {
	case errors.Is(err, errFull):
		s.result.Truncated = true
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		s.result.TimedOut = true
	case err != nil:
		return Result{}, err
	}
	return s.result, nil
}

// visit returns only the errors that end the search.
func (s *Search) visit(ctx context.Context, at, shown string, kind fs.FileMode) (err error) {
	switch {
	case kind.IsDir():
		err = s.tree.List(at, func(entries []Entry) error { return s.visitAll(ctx, at, shown, entries) })
	case !kind.IsRegular() && kind != fs.ModeSymlink || !s.only.matches(at, shown):
	case s.query.Names:
		s.result.Files++
		err = s.addName(at, shown, "")
	case kind.IsRegular():
		s.result.Files++
		err = s.scan(at, shown)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil || errors.Is(err, errFull) || errors.Is(err, ErrTreeLost):
		return err
	case !errors.Is(err, plaintext.ErrBinary) && !errors.Is(err, fs.ErrNotExist):
		remember(&s.result.Unreadable, err.Error())
	}
	return nil
}

func (s *Search) visitAll(ctx context.Context, folder, shownFolder string, entries []Entry) error {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, entry := range entries {
		at, shown, kind := path.Join(folder, entry.Name), path.Join(shownFolder, entry.Name), entry.Type
		if kind == fs.ModeSymlink {
			// A link to a folder is not entered: it may lead back, or to the whole disk.
			if target, err := s.tree.Type(at); err == nil && target.IsRegular() {
				kind = target
			} else if err == nil && target.IsDir() {
				remember(&s.result.LinkedFolders, shown)
			}
		}
		if kind.IsDir() && s.query.Names && s.query.Literal && s.only == nil {
			if err := s.addName(at, shown, "/"); err != nil {
				return err
			}
		}
		if kind.IsDir() && (at == "/proc" || at == "/sys" || slices.Contains(skipped, entry.Name)) {
			continue
		}
		if err := s.visit(ctx, at, shown, kind); err != nil {
			return err
		}
	}
	return nil
}

func (s *Search) scan(at, shown string) error {
	s.decoder.Reset()
	s.scanner.reset(shown)
	if err := s.tree.Read(at, s.decoder); err != nil {
		return err
	}
	if err := s.decoder.Flush(); err != nil {
		return err
	}
	return s.scanner.flush()
}

func (s *Search) addName(at, shown, suffix string) error {
	if !s.names.matches(at, shown) {
		return nil
	}
	return s.add(Line{Path: shown + suffix})
}

func (s *Search) add(line Line) error {
	// The constant stands for the fields around the path and the text.
	if s.size += len(line.Path) + len(line.Text) + 32; len(s.result.Lines) == s.query.Limit || s.size > maxBytes {
		return errFull
	}
	s.result.Lines = append(s.result.Lines, line)
	return nil
}

func remember(list *[]string, text string) {
	if len(*list) < maxNamed {
		*list = append(*list, fmt.Sprintf("%.500s", text))
	}
}
