package profileops

import (
	"context"
	"errors"
	"fmt"
	"io"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/profiles/export"
)

// Import makes a profile, down, from an archive. Without a name it takes that of the archive's folder.
func (o *Ops) Import(ctx context.Context, r io.Reader, name string) (profiles.Profile, export.Report, error) {
	var (
		p      profiles.Profile
		report export.Report
		err    error
	)
	if name != "" {
		if p, err = o.vacancy(name); err != nil {
			return p, report, err
		}
	}
	accept := func(top string) (err error) {
		if name != "" {
			return nil
		}
		p, err = o.vacancy(top)
		if _, taken := errors.AsType[*ExistsError](err); taken || p.Name == "" {
			return fmt.Errorf("the archive's name %.80q is taken or not allowed here; import it under another with --name NEW", top)
		}
		return err
	}
	p, err = o.build(ctx, func(dir string) (_ profiles.Profile, err error) {
		report, err = export.Unpack(ctx, r, export.Target{Dir: dir, Accept: accept, Exclude: runFileReason})
		return p, err
	})
	if err == nil {
		o.warnOfReach(p)
	}
	return p, report, err
}

// warnOfReach points out what an archive's settings would give its sandbox beyond the profile.
func (o *Ops) warnOfReach(p profiles.Profile) {
	s := readable(p)
	if len(s.Volumes) > 0 || len(s.ExtraArgs) > 0 || s.MountCwd || len(s.ExternalSkills()) > 0 || within(p.Home, s.SandboxDir) == "" {
		o.warnf("its settings give the sandbox mounts or docker flags; check them before use with: hermes -p %s config get", p.Name)
	}
}
