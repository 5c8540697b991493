package sandboxd

import (
	"encoding/json"
	"strings"

	"hermes-supervisor/internal/sandbox/filetree"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/shell"
	"hermes-supervisor/internal/sandboxd/snapshot"
)

// handleTree serves the operations for checkpoints.
func (s *server) handleTree(c *channel) (wire.Done, error) {
	s.disk.acquire()
	defer s.disk.release()
	asked := c.request.Tree
	places := snapshot.Places{Workspace: resolve("/", string(asked.Workspace)), Home: resolve("/", string(asked.Home)), UserHome: home(), Private: s.at.dir}
	for _, mount := range asked.UserMounts {
		places.UserMounts = append(places.UserMounts, string(mount))
	}
	tree, err := snapshot.Locate(places)
	if err != nil {
		return wire.Done{}, err
	}
	client := offDisk{disk: s.disk, in: &inputReader{channel: c}, out: c.out.Stream(wire.KindStdout)}
	switch c.request.Op {
	case wire.OpScan:
		return wire.Done{}, tree.Scan(c.left, s.shell.export(), client, client)
	case wire.OpApply:
		applied, state, err := tree.Apply(client, asked.Temporary)
		if err != nil {
			return wire.Done{}, err
		}
		if state != nil {
			s.shell.replace(state, string(asked.FormerWorkspace), tree.Roots[filetree.Workspace])
		}
		return wire.Done{}, wire.Send(c.out, wire.KindEntry, applied)
	default:
		return wire.Done{}, s.survey(c, tree)
	}
}

func (s *server) survey(c *channel, tree *snapshot.Tree) (err error) {
	cwd, _ := folder(s.shell.current(), c.request.Start)
	survey := wire.Survey{Roots: map[string]wire.Exact{}, Cwd: wire.Exact(cwd), Home: wire.Exact(home())}
	for name, dir := range tree.Roots {
		survey.Roots[name] = wire.Exact(dir)
	}
	if c.request.Tree.Fingerprint {
		if survey.Fingerprint, err = tree.Fingerprint(c.left, programDir); err != nil {
			return err
		}
	}
	return wire.Send(c.out, wire.KindEntry, survey)
}

// export returns the state as it is kept on disk, which is without secrets.
func (s *shellSession) export() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	data, _ := json.Marshal(s.saved) // It holds only strings and numbers.
	return data
}

// replace takes an exported state. Its folders move with the workspace, which in a fork may be another.
func (s *shellSession) replace(exported []byte, formerWorkspace, workspace string) {
	var state shell.State
	if json.Unmarshal(exported, &state) != nil {
		state = shell.State{}
	}
	for _, dir := range []*wire.Exact{&state.Start, &state.Cwd} {
		if formerWorkspace != "" && filetree.Within(formerWorkspace, string(*dir)) {
			*dir = wire.Exact(workspace + strings.TrimPrefix(string(*dir), formerWorkspace))
		}
	}
	s.update(nil, func(now *shell.State) { *now = state })
}
