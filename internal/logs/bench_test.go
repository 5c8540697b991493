package logs

import (
	"io"
	"os"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

// BenchmarkThroughput sends 100-byte lines through a pipe to rotated files and the console.
func BenchmarkThroughput(b *testing.B) {
	b.Run("null", func(b *testing.B) { flood(b, value(os.OpenFile(os.DevNull, os.O_WRONLY, 0))) })
	b.Run("pipe", func(b *testing.B) {
		r, w, err := os.Pipe()
		check.Must(b, err)
		defer r.Close()
		go func() {
			_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{r}, make([]byte, 128<<10))
		}()
		flood(b, w)
	})
}

func flood(b *testing.B, console *os.File) {
	defer console.Close()
	hub := value(NewHub(console, func(message string) { b.Error(message) }))
	defer hub.Close()
	w := value(hub.Stream("a", Options{Dir: b.TempDir(), Console: true}).Pipe())
	defer w.Close()
	text := []byte(numbered("a", 10_000))
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		value(w.Write(text))
	}
}
