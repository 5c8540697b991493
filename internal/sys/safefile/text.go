package safefile

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text undoes what editors add to a text file: it decodes UTF-16, drops a byte order mark
// and ends every line with "\n".
func Text(data []byte) []byte {
	// These decoders replace what they cannot read, and so return no error.
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}
