package logs

import (
	"io"
	"os"
	"testing"
)

// BenchmarkThroughput sends 100-byte lines through a pipe to rotated files and the console.
func BenchmarkThroughput(b *testing.B) {
	b.Run("null", func(b *testing.B) { flood(b, check(os.OpenFile(os.DevNull, os.O_WRONLY, 0))) })
	b.Run("pipe", func(b *testing.B) {
		r, w, err := os.Pipe()
		must(b, err)
		defer r.Close()
		go func() {
			_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{r}, make([]byte, 128<<10))
		}()
		flood(b, w)
	})
}

func flood(b *testing.B, console *os.File) {
	defer console.Close()
	hub := check(NewHub(console, func(message string) { b.Error(message) }))
	defer hub.Close()
	w := check(hub.Stream("a", Options{Dir: b.TempDir(), Console: true}).Pipe())
	defer w.Close()
	text := []byte(numbered("a", 10_000))
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		check(w.Write(text))
	}
}
