package mcp

import (
	"context"
	"fmt"

	"hermes-supervisor/internal/text/patch"
)

const patchHelp = `Edit a text file in the sandbox by replacing one exact piece of text.
old_string must be in the file exactly once, with the same spaces and indentation, and without read_file's line numbers. If it is there more often, include neighbouring lines or set replace_all.
When it does not match, the file is left unchanged and the result says why. Otherwise the result shows the edited lines, so there is no need to read the file again.`

type patchArgs struct {
	Path       string `json:"path" jsonschema:"The file: absolute, or relative to the shell's current folder."`
	Old        string `json:"old_string" jsonschema:"The exact text to replace. It may span lines."`
	New        string `json:"new_string" jsonschema:"The text to put in its place. Empty deletes it."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence."`
}

func (t *tools) patch(ctx context.Context, in invocation, args patchArgs) (string, error) {
	patched, err := t.service.Patch(ctx, in.at(args.Path), patch.Edit{Old: args.Old, New: args.New, All: args.ReplaceAll})
	if err != nil {
		return "", explainPath(err, args.Path)
	}
	var text report
	text.block(fmt.Sprintf("Replaced %s in %s.", plural(patched.Replacements, "occurrence"), patched.File.Path))
	text.block(patched.Excerpt)
	return text.String(), nil
}
