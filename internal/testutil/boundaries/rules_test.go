// Package boundaries checks what may import and link what. This file has the rules, as
// allow-lists: anything that is not listed fails, and so does an entry that matches nothing.
//
// An entry is an import path, without the module's name for our own packages. One that ends in
// "/..." also matches everything below it.
package boundaries

// maxFolders keeps `ls internal` readable. A new package goes under the process that runs it.
const maxFolders = 18

// layers lists our packages from the top down. A package may import its own layer and those
// below it. Where several entries match a package, the most specific decides.
var layers = []layer{
	{name: "tests", packages: `
		internal/testutil/... internal/sandbox/sandboxtest/... internal/sandbox/backend/drivertest
		internal/gateway/httpapi/apitest internal/supervisor/launch/launchtest`},
	{name: "programs", packages: `cmd/... bench`},
	{name: "wiring", packages: `
		internal/supervisor/... internal/sandboxd/... internal/gateway/... internal/cli/...
		internal/dashboard/... internal/admin/... internal/s6/... internal/config/...`},
	{name: "core", independent: true, packages: `
		internal/services/... internal/profiles/... internal/logs/... internal/sandbox/...`},
	{name: "leaves", packages: `
		internal/sys/... internal/text/... internal/version internal/control
		internal/sandbox/filetree
		internal/sandbox/egress/rules internal/sandbox/naming internal/sandbox/settings internal/sandbox/tarstream internal/sandbox/wire internal/sandboxd/shell`},
}

// costlyStandard lists the standard packages that add noticeably to a program's memory or
// start-up time. A program may link the rest of the standard library freely.
const costlyStandard = `encoding/json net net/http`

// programs says what each program in cmd/ may link, directly or not.
var programs = map[string]links{
	// PID 1 is root, and stays in memory for the container's whole life.
	"cmd/supervisor": {
		packages: `
			internal/supervisor/... internal/services internal/profiles internal/logs internal/config/...
			internal/s6/calls internal/s6/envdir internal/s6/execline internal/s6/folders internal/s6/overlay
			internal/sandbox/egress/rules internal/sandbox/naming internal/sandbox/settings
			internal/control internal/sys/... internal/text/... internal/version`,
		modules: `
			github.com/docker/go-units github.com/fsnotify/fsnotify github.com/mattn/go-colorable github.com/mattn/go-isatty
			github.com/moby/sys/mountinfo github.com/moby/sys/user github.com/robfig/cron/v3 github.com/rs/zerolog
			go.yaml.in/yaml/v3 golang.org/x/net golang.org/x/sys golang.org/x/text gopkg.in/natefinch/lumberjack.v2`,
		standard: `encoding/json net net/http`,
	},
	// The shim is root for a moment, before every `hermes` command.
	"cmd/shim": {
		packages: `internal/config/verbs internal/sys/confine/... internal/sys/exitcode internal/sys/identity internal/sys/paths internal/text/suggest`,
		modules:  `github.com/moby/sys/user golang.org/x/sys`,
	},
	// The docker stand-in is started several times for one edit of a file.
	"cmd/docker": {
		packages: `internal/cli/standin internal/sandbox/remote/frame internal/sys/paths internal/sys/pipesize`,
		modules:  `golang.org/x/sys`,
		standard: `encoding/json net`,
	},
	// fastctl is started for each `hermes sandbox exec` and each health check.
	"cmd/fastctl": {
		packages: `
			internal/cli/fast internal/cli/sandboxcmd internal/config/site internal/config/verbs
			internal/profiles internal/sandbox/remote/frame internal/sys/... internal/text/...`,
		modules:  `github.com/moby/sys/user github.com/spf13/pflag golang.org/x/sys golang.org/x/term golang.org/x/text`,
		standard: `encoding/json net`,
	},
	// sandboxd runs in every sandbox, where nothing is trusted.
	"cmd/sandboxd": {
		packages: `
			internal/sandboxd/... internal/sandbox/filetree internal/sandbox/tarstream internal/sandbox/wire
			internal/sys/... internal/text/... internal/version`,
		modules:  `github.com/creack/pty github.com/hashicorp/yamux github.com/moby/sys/mountinfo golang.org/x/net golang.org/x/sys golang.org/x/text`,
		standard: `encoding/json net`,
	},
	// s6tools runs as its caller, often several times in one service's script.
	"cmd/s6tools": {
		packages: `
			internal/s6/envdir internal/s6/execline internal/s6/logscript internal/s6/tools
			internal/control internal/sys/... internal/text/...`,
		modules:  `github.com/moby/sys/user golang.org/x/sys golang.org/x/text`,
		standard: `encoding/json net net/http`,
	},
	// kubelink has client-go, and as little of it as will do: each API group is slow to compile.
	"cmd/kubelink": {
		packages: `internal/sandbox/... internal/sandboxd/shell internal/sys/... internal/text/... internal/version`,
		modules:  `k8s.io/... sigs.k8s.io/... golang.org/x/... ` + kubelinkIndirect,
		standard: `encoding/json net net/http`,
	},
	// hermesctl runs as the service user, and carries the heavy libraries so that the others need not.
	"cmd/hermesctl": {
		packages: `
			internal/cli/... internal/admin/... internal/dashboard/... internal/config/...
			internal/gateway/... internal/sandbox/... internal/sandboxd/shell
			internal/services internal/profiles/... internal/logs/...
			internal/control internal/sys/... internal/text/... internal/version`,
		modules: `
			github.com/charmbracelet/... github.com/coder/websocket github.com/containerd/errdefs/...
			github.com/coreos/go-oidc/v3 github.com/distribution/reference github.com/docker/...
			github.com/google/jsonschema-go github.com/hashicorp/yamux github.com/moby/...
			github.com/modelcontextprotocol/go-sdk github.com/opencontainers/...
			github.com/prometheus/client_model github.com/prometheus/common github.com/robfig/cron/v3 github.com/rs/zerolog
			github.com/klauspost/compress github.com/restic/chunker
			github.com/spf13/... go.yaml.in/yaml/v3 golang.org/x/... gopkg.in/natefinch/lumberjack.v2
		` + hermesctlIndirect,
		standard: `encoding/json net net/http`,
	},
}

// hermesctlIndirect lists the modules that hermesctl links only because its libraries import them.
const hermesctlIndirect = `
	github.com/cespare/xxhash/v2 github.com/clipperhouse/... github.com/felixge/httpsnoop
	github.com/go-jose/go-jose/v4 github.com/go-logr/... github.com/lucasb-eyer/go-colorful
	github.com/mattn/... github.com/muesli/cancelreader github.com/munnerz/goautoneg
	github.com/pandatix/go-abnf github.com/pkg/errors github.com/rivo/uniseg github.com/segmentio/...
	github.com/sirupsen/logrus github.com/xo/terminfo github.com/yosida95/uritemplate/v3
	go.opentelemetry.io/... google.golang.org/protobuf`

// kubelinkIndirect lists the modules that kubelink links only because client-go or package sandbox imports them.
const kubelinkIndirect = `
	github.com/davecgh/go-spew github.com/fxamacker/cbor/v2 github.com/go-logr/logr github.com/gorilla/websocket github.com/json-iterator/go
	github.com/moby/... github.com/modern-go/... github.com/munnerz/goautoneg github.com/spf13/pflag github.com/x448/float16 go.yaml.in/... gopkg.in/inf.v0
	github.com/charmbracelet/... github.com/clipperhouse/... github.com/docker/go-units github.com/hashicorp/yamux github.com/klauspost/compress
	github.com/lucasb-eyer/go-colorful github.com/mattn/go-runewidth github.com/muesli/cancelreader github.com/restic/chunker github.com/rivo/uniseg github.com/xo/terminfo`

// Only dockerImporters may import dockerPackages. Everything else goes through the backend
// interface. go-units is not among them: it only parses and formats sizes.
const (
	dockerImporters = `internal/sandbox/backend/docker/...`
	dockerPackages  = `
		github.com/docker/docker/... github.com/docker/cli/... github.com/docker/go-connections/...
		github.com/containerd/... github.com/distribution/... github.com/opencontainers/...`
)

// testModules are the only direct requirements in go.mod that no program links. Tests inside
// packages use them, and they import no other module. A test that needs more belongs in e2e/.
const testModules = `github.com/google/go-cmp go.uber.org/goleak pgregory.net/rapid`
