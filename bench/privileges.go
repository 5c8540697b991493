package main

import (
	"context"
	"os/exec"
	"os/user"
	"path/filepath"
)

func (b *bench) privileges(ctx context.Context) error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	var trials []trial
	for _, tool := range []struct {
		who, program string
		flags        []string
	}{
		{ours, filepath.Join(b.bin, "shim"), []string{"--user"}},
		{gosu, "gosu", nil},
		{"s6-setuidgid", "s6-setuidgid", nil},
	} {
		program, err := exec.LookPath(tool.program)
		if err != nil {
			return err
		}
		asNobody := func(argv ...string) []string {
			return append(append(append([]string{program}, tool.flags...), nobody.Username), argv...)
		}
		if err := expect(ctx, nobody.Uid, nil, asNobody("/usr/bin/id", "-u")...); err != nil {
			return err
		}
		trials = append(trials, trial{row: "drop", who: tool.who, do: func() error { return runUnpiped(ctx, nil, asNobody("/bin/true")...) }})
	}
	return b.timeInterleaved(500, trials...)
}
