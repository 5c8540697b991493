package sandboxd

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestOnlyListeningSocketsAreReadFromTheTable(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the table below is a little-endian kernel's")
	}
	const rest = " 00000000:00000000 00:00000000 00000000     0        0 "
	sockets, err := parseSocketTable(strings.NewReader(
		"  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n" +
			"   0: 0100007F:1F90 00000000:0000 0A" + rest + "11 1\n" +
			"   1: 0100007F:1F90 0100007F:D431 01" + rest + "12 1\n" +
			"   2: 00000000000000000000000001000000:0050 00000000000000000000000000000000:0000 0A" + rest + "13 1\n" +
			"   3: 0000000000000000FFFF00000200007F:FFFF 00000000000000000000000000000000:0000 0A" + rest + "14 1\n"))
	check.Must(t, err)
	var got []string
	for _, socket := range sockets {
		got = append(got, socket.address.String()+" "+socket.link)
	}
	check.Equal(t, strings.Join(got, ", "), "127.0.0.1:8080 socket:[11], [::1]:80 socket:[13], 127.0.0.2:65535 socket:[14]")
}

func TestAPortIsReachedWhereAProgramListensAndNeverAtSandboxd(t *testing.T) {
	// A socket with a ! is sandboxd's own.
	for table, want := range map[string]string{
		"0.0.0.0:80":                     "[127.0.0.1:80]",
		"[::]:80":                        "[127.0.0.1:80 [::1]:80]",
		"[::]:80 0.0.0.0:80":             "[127.0.0.1:80 [::1]:80]",
		"[::1]:80 172.17.0.2:80":         "[172.17.0.2:80 [::1]:80]",
		"127.0.0.1:81":                   "[]",
		"!127.64.0.1:80":                 "[]",
		"!127.64.0.1:80 127.0.0.1:80":    "[127.0.0.1:80]",
		"!127.0.0.1:80 [::]:80":          "[[::1]:80]",
		"!0.0.0.0:80 [::]:80 !1.2.3.4:8": "[[::1]:80]",
	} {
		var sockets []listeningSocket
		for text := range strings.FieldsSeq(table) {
			address, internal := strings.CutPrefix(text, "!")
			sockets = append(sockets, listeningSocket{address: netip.MustParseAddrPort(address), internal: internal})
		}
		if got := fmt.Sprint(addressesOf(80, sockets)); got != want {
			t.Errorf("%s: got %s, want %s", table, got, want)
		}
	}
}
