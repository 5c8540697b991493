package logs

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"
)

var newline = []byte{'\n'}

// chunk is a group of whole lines queued for a file. They share one timestamp.
type chunk struct {
	data    []byte
	at      time.Time
	lines   int
	dropped *atomic.Uint64
}

// block can hold the largest slice that cutLines emits.
type block = [MaxLine + 1]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// newChunk copies lines. Only a large chunk uses a pooled block, so quiet services hold little memory.
func newChunk(lines []byte, dropped *atomic.Uint64) chunk {
	var data []byte
	if len(lines) > MaxLine/4 {
		b, _ := blocks.Get().(*block)
		data = b[:0]
	}
	return chunk{data: append(data, lines...), at: time.Now(), lines: bytes.Count(lines, newline), dropped: dropped}
}

// cost is the memory that the chunk holds while it is queued.
func (c chunk) cost() int { return cap(c.data) + 64 }

// drop adds n lines to the stream's count of dropped lines.
func (c chunk) drop(n int) { c.dropped.Add(uint64(n)) } // n is never negative.

func (c chunk) free() {
	if cap(c.data) == len(block{}) {
		blocks.Put((*block)(c.data[:cap(c.data)]))
	}
}
