package userns

import (
	"strings"
	"testing"
)

func TestADenialNamesWhatConfinesTheContainer(t *testing.T) {
	const (
		host     = "         0          0 4294967295\n"
		rootless = "         0       1001          1\n         1     165536      65536\n"
		remapped = "         0     231072      65536\n"
	)
	for _, c := range []struct {
		uidMap, label string
		owner         uint32
		kind          Kind
		want          string
	}{
		{host, "docker-default (enforce)\n", 65534, Host, ""},
		{"", "", 0, Host, ""},
		{"0 0 65536\n", "", 65534, Host, ""},
		{host, "system_u:system_r:container_t:s0:c1,c2\x00", 1000, Host, "label=disable"},
		{host, "system_u:system_r:spc_t:s0\x00", 1000, Host, ""},
		{rootless, "", 0, Rootless, ""},
		{rootless, "", 65534, Rootless, "XDG_RUNTIME_DIR"},
		{remapped, "", 65534, Remapped, "--userns=host"},
		{remapped, "", 10000, Remapped, ""},
	} {
		found := parse(c.uidMap, c.label)
		if got := found.Denial(c.owner); found.Kind != c.kind || !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %+v, %q", c, found, got)
		}
	}
}
