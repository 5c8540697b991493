// Package patch replaces a piece of text in a file's content. It matches the text as package plaintext
// defines it, and keeps every byte that the edit does not change.
package patch

import (
	"bytes"
	"fmt"
	"strings"
)

// MaxFile is the size of the largest file that is patched. The result may be twice that.
const MaxFile = 8 << 20

// Edit replaces Old, which must be there exactly once unless All is set, with New.
type Edit struct {
	Old string `json:"old_string"`
	New string `json:"new_string"`
	All bool   `json:"replace_all,omitempty"`
}

// Reason says why an edit was refused.
type Reason string

// The reasons.
const (
	Invalid   Reason = "invalid"
	NoMatch   Reason = "no_match"
	Ambiguous Reason = "ambiguous"
	TooLarge  Reason = "too_large"
)

// Outcome is what became of an edit.
type Outcome struct {
	Count int `json:"count,omitempty"`
	// Refused, if set, says that nothing was replaced. Message then says why, and what to do.
	Refused Reason `json:"refused,omitempty"`
	Message string `json:"message,omitempty"`
	// Excerpt has numbered lines: those around the first replacement, or for NoMatch the closest text.
	Excerpt string `json:"excerpt,omitempty"`
}

func refuse(reason Reason, format string, args ...any) Outcome {
	return Outcome{Refused: reason, Message: fmt.Sprintf(format, args...)}
}

// Oversized is the outcome for a file over MaxFile.
func Oversized() Outcome {
	return refuse(TooLarge, "it is over patch's limit of %d MB; edit it with a command such as sed", MaxFile>>20)
}

// Apply returns the edited content. The edit must be UTF-8.
func Apply(content []byte, edit Edit) ([]byte, Outcome) {
	switch {
	case len(content) > MaxFile:
		return nil, Oversized()
	case edit.Old == "":
		return nil, refuse(Invalid, "old_string is empty; to insert text, replace a neighbouring line with itself and the new text, and to make a file use write_file")
	case edit.Old == edit.New:
		return nil, refuse(Invalid, "old_string and new_string are the same")
	}
	v, found := viewWith(content, edit)
	if !found {
		return nil, notFound(v.text, edit.Old)
	}
	at := strings.Index(v.text, edit.Old)
	if !edit.All && strings.Contains(v.text[at+1:], edit.Old) {
		return nil, refuse(Ambiguous, "old_string is there more than once (at lines %s); include neighbouring lines to make it unique, or set replace_all", places(v.text, edit.Old))
	}
	edited, outcome := v.replace(edit)
	if outcome.Refused == "" {
		first := lineAt(v.text, at)
		last := first + strings.Count(strings.TrimSuffix(edit.New, "\n"), "\n")
		outcome.Excerpt = excerpt(newView(edited, false).text, first-contextLines, last+contextLines)
	}
	return edited, outcome
}

// viewWith returns the view that has the edit's old text, or else the one that a reader sees. Only the exact
// view matches a caller who spells out CRLF or the byte order mark, in order to change them.
func viewWith(content []byte, edit Edit) (v view, found bool) {
	spelt := strings.ContainsAny(edit.Old, "\r\uFEFF")
	everyCR := spelt && edit.All && !strings.Contains(edit.Old, "\n")
	v = newView(content, false)
	if found = strings.Contains(v.text, edit.Old); found && !everyCR || !spelt {
		return v, found
	}
	if exact := newView(content, true); strings.Contains(exact.text, edit.Old) {
		return exact, true
	}
	return v, found
}

// replace replaces every occurrence.
func (v view) replace(edit Edit) ([]byte, Outcome) {
	out := append(make([]byte, 0, len(v.raw)+len(edit.New)), v.raw[:v.start]...)
	text, raw, count := v.text, v.raw[v.start:], 0
	ends := lineEnds{view: v}
	var lastOld, lastNew []byte
	var lastCRLF bool
	for {
		before, after, found := strings.Cut(text, edit.Old)
		if !found {
			return append(out, raw...), Outcome{Count: count}
		}
		var kept, old []byte
		kept, raw = v.cut(raw, before)
		crlf := ends.isCRLF(raw)
		old, raw = v.cut(raw, edit.Old)
		if !bytes.Equal(old, lastOld) || crlf != lastCRLF {
			var ok bool
			if lastNew, ok = v.rewrite(old, edit, crlf); !ok {
				return nil, refuse(Invalid, "old_string covers bytes that are not valid text, shown as \uFFFD, and it is unclear which of them new_string keeps; edit the text between them instead")
			}
			lastOld, lastCRLF = old, crlf
		}
		if out = append(append(out, kept...), lastNew...); len(out)+len(raw) > 2*MaxFile {
			return nil, refuse(TooLarge, "the result would be over %d MB; edit it with a command such as sed", 2*MaxFile>>20)
		}
		text, count = after, count+1
	}
}
