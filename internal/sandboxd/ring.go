package sandboxd

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
)

const (
	// ringSize is how much of a job's output is kept.
	ringSize = 10 << 20
	// ringHeader holds the count of all bytes appended, for the server that comes after this one.
	ringHeader = 8
)

// ring is a file that keeps the last ringSize bytes appended to it.
type ring struct {
	disk semaphore

	mu    sync.Mutex
	file  *os.File
	total int64
	// oldest is the first byte that a failed write has not spoilt.
	oldest int64
	grown  chan struct{}
}

func openRing(path string, disk semaphore) (*ring, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	r := &ring{disk: disk, file: file, grown: make(chan struct{})}
	if binary.Read(io.NewSectionReader(file, 0, ringHeader), binary.BigEndian, &r.total) != nil || r.total < 0 {
		r.total = 0
	}
	return r, nil
}

// append never fails: what a full disk refuses is counted, and readers are told that it was skipped.
func (r *ring) append(data []byte) {
	r.disk.acquire()
	defer r.disk.release()
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(data) > 0 {
		at := r.total % ringSize
		n := min(int64(len(data)), ringSize-at)
		_, err := r.file.WriteAt(data[:n], ringHeader+at)
		r.total, data = r.total+n, data[n:]
		if err != nil {
			r.oldest = r.total
		}
	}
	_ = binary.Write(io.NewOffsetWriter(r.file, 0), binary.BigEndian, r.total)
	close(r.grown)
	r.grown = make(chan struct{})
}

// progress returns the count of bytes so far, and a channel that is closed when it grows.
func (r *ring) progress() (total int64, grown <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total, r.grown
}

// read fills some of buffer from offset or, if that is no longer kept, from the oldest byte that is.
func (r *ring) read(buffer []byte, offset int64) (from int64, n int, err error) {
	r.disk.acquire()
	defer r.disk.release()
	r.mu.Lock()
	defer r.mu.Unlock()
	from = max(offset, r.total-ringSize, r.oldest)
	at := from % ringSize
	n, err = r.file.ReadAt(buffer[:min(int64(len(buffer)), r.total-from, ringSize-at)], ringHeader+at)
	if errors.Is(err, io.EOF) {
		err = errors.New("the job's output file was cut short")
	}
	return from, n, err
}

func (r *ring) remove() {
	r.file.Close()
	_ = os.Remove(r.file.Name())
}
