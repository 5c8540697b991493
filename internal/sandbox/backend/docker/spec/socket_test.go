package spec

import (
	"fmt"
	"slices"
	"testing"

	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/testutil/check"
)

func TestWhichContainersGetASocketAndAMountedProgram(t *testing.T) {
	const none, socket, both = "false false", "true false", "true true"
	for name, c := range map[string]struct {
		terminal string
		engine   Engine
		image    Image
		isolated bool
		want     string
	}{
		"plain":                        {want: both},
		"rootless":                     {engine: Engine{Rootless: true}, want: both},
		"Podman":                       {engine: Engine{Podman: true}, want: both},
		"isolation":                    {isolated: true, want: socket},
		"the image's user":             {image: Image{User: "node"}, want: socket},
		"the service user":             {terminal: "docker_run_as_host_user: true", want: socket},
		"root without capabilities":    {terminal: "docker_extra_args: [--cap-drop, ALL]", want: socket},
		"userns-remap":                 {engine: Engine{Remap: true}, want: socket},
		"Docker Desktop":               {engine: Engine{Desktop: true}, want: socket},
		"userns-remap under isolation": {engine: Engine{Remap: true}, isolated: true, want: none},
		"SELinux":                      {engine: Engine{SELinux: true}, want: none},
		"gVisor":                       {terminal: "docker_extra_args: [--runtime, runsc]", want: none},
		"the image's own init":         {image: Image{Entrypoint: []string{"/init"}}, want: none},
	} {
		t.Run(name, func(t *testing.T) {
			sp := plan(t, c.terminal)
			if c.isolated {
				sp = mustPlanUnder(t, somePolicy(), c.terminal)
			}
			sp.On(c.engine)
			m := sp.SocketMountFor(c.image)
			check.Equal(t, fmt.Sprint(m.Folder != "", m.HasProgram), c.want)
		})
	}
	remote := site()
	remote.Paths = Paths{Remote: true}
	sp, err := tryPlan(remote, "")
	check.Must(t, err)
	check.Equal(t, sp.SocketMountFor(Image{}).Folder, "")
}

func TestTheSocketMountIsReadOnlyAndReplacesNoContainer(t *testing.T) {
	sp := plan(t, "")
	without, with := sp.Request(Image{}, able), sp.Request(Image{}, able)
	asked := sp.SocketMountFor(Image{})
	with.AddSocketMount(asked)
	source := "/srv/x/.sandbox-sockets/coder/" + sp.Identity.Name()
	check.Equal(t, slices.Contains(mounts(with), source+":"+wire.SocketDir+":ro"), true)
	for _, r := range []Request{without, with} {
		check.Equal(t, sp.Matches(r.Config.Labels, r.Host), true)
		check.Equal(t, len(sp.Pending(r.Config.Labels, r.Host, able)), 0)
	}
	found := sp.SocketMountOf(&container.InspectResponse{Config: with.Config, Mounts: []container.MountPoint{{Source: source, Destination: wire.SocketDir}}})
	check.Equal(t, fmt.Sprint(found.Folder, found.HasProgram), fmt.Sprint(asked.Folder, true))
}

func TestNoSettingMountsOrCoversASocketFolder(t *testing.T) {
	for volume, why := range map[string]string{
		"/opt/data/.sandbox-sockets:/s":       "sockets to other sandboxes",
		"/srv/x/.sandbox-sockets/other/a:/s":  "sockets to other sandboxes",
		"/srv/code:/.hermes-server":           "is reserved",
		"/srv/program:/.hermes-server/socket": "is reserved",
	} {
		_, err := tryPlan(site(), "docker_volumes: ['"+volume+"']")
		check.Contains(t, fmt.Sprint(err), why)
	}
}
