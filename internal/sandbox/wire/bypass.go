package wire

import (
	"os"
	"syscall"
)

// Bypass takes bulk input out of the session, in which each side copies every byte several times.
//
// Where the connection is a unix socket, the client passes one end of a socket pair along with any bytes, and then
// names it in a Bypass frame. sandboxd answers Accepted on that socket, and reads the rest of the input from it.
// The input is whole only once InputEnd has come too. If the socket is closed unanswered, Input frames go on.
//
// Descriptors go only into a sandbox, never out of one.
type Bypass struct {
	Inode uint64 `json:"inode"`
}

// BypassOf names a socket.
func BypassOf(socket *os.File) (Bypass, error) {
	info, err := socket.Stat()
	if err != nil {
		return Bypass{}, err
	}
	return Bypass{Inode: info.Sys().(*syscall.Stat_t).Ino}, nil
}
