package sandbox

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"unicode/utf8"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/patch"
	"hermes-supervisor/internal/text/truncate"
)

// PatchResult describes an edit that was made.
type PatchResult struct {
	File         FileInfo `json:"file"`
	Replacements int      `json:"replacements"`
	// Excerpt has the numbered lines around the first replacement.
	Excerpt string `json:"excerpt"`
}

// Patch implements Service.
func (p *Pool) Patch(ctx context.Context, at Path, edit patch.Edit) (PatchResult, error) {
	switch {
	case len(edit.Old)+len(edit.New) > patch.MaxFile:
		return PatchResult{}, Errorf(CodeTooLarge, "the edit is over %d MB; write the whole file instead", patch.MaxFile>>20)
	case !utf8.ValidString(edit.Old) || !utf8.ValidString(edit.New):
		return PatchResult{}, Errorf(CodeInvalid, "the edit is not UTF-8; write U+FFFD for each byte of the file that is not")
	}
	request := wire.Request{Edit: wire.Edit{Old: wire.Exact(edit.Old), New: wire.Exact(edit.New), All: edit.All}}
	done, err := p.doFile(ctx, wire.OpPatch, at, operation{request: request})
	file, outcome := fileFrom(done.File), done.Patch
	if CodeOf(err) == CodeOutdated {
		file, outcome, err = p.patchFromOutside(ctx, at, edit)
	}
	if err != nil {
		return PatchResult{}, err
	}
	if outcome.Refused != "" {
		message := strings.TrimSuffix(oneLine(outcome.Message)+"\n"+outcome.Excerpt, "\n")
		return PatchResult{}, Errorf(refusalCode(outcome.Refused), "%s was not changed: %s", oneLine(file.Path), message)
	}
	return PatchResult{File: file, Replacements: outcome.Count, Excerpt: outcome.Excerpt}, nil
}

func refusalCode(reason patch.Reason) Code {
	switch reason {
	case patch.NoMatch, patch.Ambiguous:
		return CodeMismatch
	case patch.TooLarge:
		return CodeTooLarge
	default:
		return CodeInvalid
	}
}

// patchingFromOutside is the lock of patchFromOutside.
var patchingFromOutside = make(chan struct{}, 1)

// patchFromOutside serves a sandboxd that has no patch operation. Only this process's other patches are kept out
// between the read and the write.
func (p *Pool) patchFromOutside(ctx context.Context, at Path, edit patch.Edit) (file FileInfo, outcome patch.Outcome, err error) {
	select {
	case patchingFromOutside <- struct{}{}:
		defer func() { <-patchingFromOutside }()
	case <-ctx.Done():
		return file, outcome, ctx.Err()
	}
	if file, err = p.Stat(ctx, at); err != nil {
		return file, outcome, err
	}
	at.Path = file.Path // A command may change the shell's folder meanwhile.
	content := truncate.Limited{Limit: patch.MaxFile}
	if err := p.ReadFile(ctx, at, &content); errors.Is(err, truncate.ErrFull) {
		return file, patch.Oversized(), nil
	} else if err != nil {
		return file, outcome, err
	}
	edited, outcome := patch.Apply(content.Data, edit)
	if outcome.Refused != "" {
		return file, outcome, nil
	}
	now, err := p.Stat(ctx, at)
	if err != nil {
		return file, outcome, err
	}
	if now.Size != file.Size || !now.ModTime.Equal(file.ModTime) {
		return file, outcome, Errorf(CodeMismatch, "%s was not changed: something else wrote to it during the patch; try again", oneLine(file.Path))
	}
	file, err = p.WriteFile(ctx, at, bytes.NewReader(edited))
	return file, outcome, err
}
