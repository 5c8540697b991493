package docker

import (
	"context"

	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/sandbox"
)

// explainReplacement says why a new container is needed, if there was one before.
func (c *connection) explainReplacement(old *container.InspectResponse) {
	switch {
	case old != nil && !c.spec.Matches(old.Config.Labels, old.HostConfig):
		c.setLoss(sandbox.EventReplaced, "the sandbox was replaced because its settings changed", true)
	case old != nil && c.spec.HasStaleMounts(old.Config.Labels):
		c.setLoss(sandbox.EventReplaced, "the sandbox had to start again, and was replaced because a folder of skills or a cache that it mounted has moved", true)
	case c.loss.Kind == "" && (old != nil || c.Previous != "" || c.loadRecord().ContainerID != ""):
		c.setLoss(sandbox.EventRecovered, "the sandbox was removed, so a new one was made", true)
	}
}

func (c *connection) setLoss(kind sandbox.EventKind, what string, container bool) {
	lost, files := "its running processes and /tmp are gone", "/workspace and /root are kept"
	if container {
		lost = "its running processes, shell state and installed packages are gone"
	}
	if !c.settings.Persistent {
		files = "so are /workspace and /root, which are not persistent"
	}
	c.loss = sandbox.Event{Kind: kind, Message: what + ": " + lost + "; " + files}
}

// noteStart remembers a start of ours, so that a later one can be told from it. Only a notice depends on it.
func (c *connection) noteStart(ctx context.Context, id string) {
	if found, err := c.inspectWithin(ctx, queryTimeout, id); err == nil {
		c.updateTask(c.Task, func(m *taskState) { m.startedAt = found.State.StartedAt })
	}
}

// noticeOutsideChange reports a loss that someone else has already recovered from.
func (c *connection) noticeOutsideChange(found *container.InspectResponse, done step) {
	last := c.updateTask(c.Task, func(m *taskState) {
		if !done.starts() {
			m.startedAt = found.State.StartedAt
		}
	}).startedAt
	switch {
	case c.Previous != "" && c.Previous != found.ID:
		c.setLoss(sandbox.EventRecovered, "the sandbox was removed and made again", true)
	case c.Previous != "" && c.loss.Kind == "" && !done.starts() && last != "" && last != found.State.StartedAt:
		c.setLoss(sandbox.EventRecovered, "the sandbox was restarted", false)
	}
}

func (c *connection) finish(id string) {
	if c.loss.Kind != "" {
		c.report(c.loss.Kind, id, c.loss.Message)
	}
}

func (c *connection) report(kind sandbox.EventKind, id, message string) {
	c.Report(sandbox.Event{Kind: kind, Task: c.Task, ContainerID: id, Message: message})
}
