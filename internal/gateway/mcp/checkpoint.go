package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
)

const checkpointHelp = `Save the sandbox's files and installed packages before a risky step (create), see what changed since (diff), and undo it (restore). A restore can be undone too. Without paths it ends running jobs.`

const (
	actionCreate  = "create"
	actionDiff    = "diff"
	actionRestore = "restore"

	// shownChanges is how many paths of each kind a diff shows.
	shownChanges = 200
	// Past foldedChanges paths, a folder that came or went stands for what is in it.
	foldedChanges = 20
)

type checkpointArgs struct {
	Action string   `json:"action" jsonschema:"What to do."`
	ID     string   `json:"id,omitempty" jsonschema:"For diff and restore: a checkpoint's id or name."`
	Name   string   `json:"name,omitempty" jsonschema:"For create: an optional name."`
	Paths  pathList `json:"paths,omitempty" jsonschema:"For restore: only these files or folders."`
}

func (checkpointArgs) actions() []any {
	return []any{actionCreate, actionList, actionDiff, actionRestore}
}

// pathList also takes a single path.
type pathList []string

func (l *pathList) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*l = pathList{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

func (t *tools) checkpoint(ctx context.Context, in invocation, args checkpointArgs) (string, error) {
	// A name serves as an id, so a model may pass either in the place of the other.
	req := sandbox.CheckpointRequest{Task: in.task, ByModel: true, ID: cmp.Or(args.ID, args.Name), Paths: args.Paths}
	var text report
	var err error
	switch {
	case args.Action == actionList:
		err = t.listCheckpoints(ctx, &text, in.task)
	case args.Action == actionCreate:
		var made sandbox.Checkpoint
		made, err = t.service.CreateCheckpoint(ctx, sandbox.CheckpointRequest{Task: in.task, ByModel: true, Name: cmp.Or(args.Name, args.ID)})
		text.notices(made.Notices)
		text.block(fmt.Sprintf("Created checkpoint %s with %s.", strings.TrimSpace(made.ID+" "+quotedName(made)), plural(int(made.Files), "file")))
	case req.ID == "":
		err = fmt.Errorf("%s needs the checkpoint's id; action=list shows the ids", args.Action)
	case args.Action == actionDiff:
		err = t.diffCheckpoint(ctx, &text, req)
	default:
		err = t.restoreCheckpoint(ctx, &text, req)
	}
	if err != nil {
		return "", forModel(err)
	}
	return text.String(), nil
}

// forModel words the advice in an error for a caller that has no command line.
func forModel(err error) error {
	const listing = "`hermes sandbox checkpoints`"
	if strings.Contains(err.Error(), listing) {
		return errors.New(strings.ReplaceAll(err.Error(), listing, "action=list"))
	}
	return err
}

func quotedName(c sandbox.Checkpoint) string {
	if c.Name == "" {
		return ""
	}
	return fmt.Sprintf("%q", c.Name)
}

func (t *tools) listCheckpoints(ctx context.Context, text *report, task string) error {
	list, err := t.service.Checkpoints(ctx, task)
	if len(list) == 0 {
		text.block("There are no checkpoints. Make one with action=create.")
	} else if len(list) > 1 {
		text.block("Newest first:")
	}
	for _, c := range slices.Backward(list) {
		row := fmt.Sprintf("%s  %s ago  by %s  %s  %s", c.ID, time.Since(c.CreatedAt).Round(time.Second), c.MadeBy, plural(int(c.Files), "file"), cmp.Or(quotedName(c), c.Reason))
		if c.Damaged {
			row = c.ID + "  damaged"
		}
		if !text.hasRoom(row) {
			text.note("older ones are not shown")
			break
		}
		text.block(strings.TrimSpace(row))
	}
	return err
}

func (t *tools) diffCheckpoint(ctx context.Context, text *report, req sandbox.CheckpointRequest) error {
	diff, err := t.service.DiffCheckpoint(ctx, req)
	if len(diff.Added)+len(diff.Changed)+len(diff.Removed) == 0 {
		text.block("No file has changed since that checkpoint.")
	}
	for _, group := range []struct {
		word  string
		paths []string
	}{{"changed", diff.Changed}, {"removed", diff.Removed}, {"added", diff.Added}} {
		shown := group.paths
		if len(shown) > foldedChanges && group.word != "changed" {
			shown = outermost(shown)
		}
		count := 0
		for ; count < min(len(shown), shownChanges) && text.hasRoom(shown[count]); count++ {
			text.block(group.word + " " + shown[count])
		}
		if count < len(group.paths) {
			text.note(fmt.Sprintf("%d more %s, in those folders or elsewhere", len(group.paths)-count, group.word))
		}
	}
	if diff.Truncated {
		text.note("there are too many changes to list them all")
	}
	return err
}

// outermost leaves out the paths inside another, which follow it. A folder stands for all that came or went with it.
func outermost(paths []string) (tops []string) {
	for _, path := range paths {
		if len(tops) == 0 || !strings.HasPrefix(path, tops[len(tops)-1]+"/") {
			tops = append(tops, path)
		}
	}
	return tops
}

func (t *tools) restoreCheckpoint(ctx context.Context, text *report, req sandbox.CheckpointRequest) error {
	restored, err := t.service.RestoreCheckpoint(ctx, req)
	what := "checkpoint " + restored.ID
	if len(req.Paths) > 0 {
		what = plural(len(req.Paths), "path") + " from " + what
	}
	text.notices(restored.Notices)
	text.block(fmt.Sprintf("Restored %s. To undo this, restore %s.", what, restored.Undo))
	for _, job := range restored.EndedJobs {
		text.block(fmt.Sprintf("Ended job %s: %s", job.ID, strings.Join(strings.Fields(withoutEscapes(job.Command)), " ")))
	}
	return err
}
