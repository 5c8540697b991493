package safefile

import (
	"bytes"

	"hermes-supervisor/internal/text/bom"
)

// Text normalises a file as any editor may have saved it: it decodes UTF-16, removes a byte order
// mark, and turns CRLF and lone CR line endings into LF.
func Text(data []byte) []byte {
	data = bytes.ReplaceAll(bom.Decode(data), []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}
