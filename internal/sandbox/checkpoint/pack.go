package checkpoint

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A pack is a series of blobs, a table with a slot for each, and a trailer. It is never changed.
const (
	packSuffix = ".pack"
	packMagic  = "HCP1"
	// A slot is a hash, an offset and a length. The trailer is the number of slots, their CRC-32 and the magic.
	slotSize    = 32 + 4 + 4
	trailerSize = 4 + 4 + len(packMagic)

	packSize = 16 << 20
	maxSlots = 8 << 10
)

type hash [32]byte

type slot struct {
	hash           hash
	offset, length uint32
}

func parseSlot(b []byte) slot {
	return slot{hash: hash(b), offset: binary.BigEndian.Uint32(b[32:]), length: binary.BigEndian.Uint32(b[36:])}
}

type pack struct {
	// born is its name, in nanoseconds since 1970. Its time of modification is set to that, in whole seconds.
	born int64
	// first numbers its first blob among those of the store.
	first, count int
	size         int64
	// staged is set until it has its name.
	staged bool
}

func (p *pack) name() string { return fmt.Sprintf("%016x%s", p.born, packSuffix) }

func parsePackName(name string) (*pack, bool) {
	born, err := strconv.ParseInt(strings.TrimSuffix(name, packSuffix), 16, 63)
	p := &pack{born: born}
	return p, err == nil && p.name() == name
}

func (p *pack) tableAt() int64 { return p.size - int64(trailerSize+p.count*slotSize) }

// readTable also sets the pack's count.
func (p *pack) readTable(f *os.File) ([]slot, error) {
	var trailer [trailerSize]byte
	if p.size < int64(trailerSize) {
		return nil, damaged("%s is cut short", p.name())
	}
	if err := readAt(f, trailer[:], p.size-int64(trailerSize)); err != nil {
		return nil, err
	}
	count := int(binary.BigEndian.Uint32(trailer[:]))
	if string(trailer[8:]) != packMagic || count > maxSlots || int64(trailerSize+count*slotSize) > p.size {
		return nil, damaged("%s has no trailer", p.name())
	}
	p.count = count
	table := make([]byte, count*slotSize)
	if err := readAt(f, table, p.tableAt()); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(table) != binary.BigEndian.Uint32(trailer[4:]) {
		return nil, damaged("the table of %s does not match its checksum", p.name())
	}
	slots := make([]slot, count)
	for i := range slots {
		slots[i] = parseSlot(table[i*slotSize:])
	}
	return slots, nil
}

func readAt(f *os.File, into []byte, offset int64) error {
	_, err := f.ReadAt(into, offset)
	if errors.Is(err, io.EOF) {
		return damaged("%s is cut short", f.Name())
	}
	return err
}

// markSound gives the pack the time that says that nothing has written to it. If that fails, it is checked again.
func (p *pack) markSound(f *os.File) {
	at := unix.Timeval{Sec: p.born / int64(time.Second)}
	_ = unix.Futimes(int(f.Fd()), []unix.Timeval{at, at})
}

func (p *pack) looksSound(modified time.Time) bool {
	return modified.Equal(time.Unix(p.born/int64(time.Second), 0))
}

// packWriter writes one pack.
type packWriter struct {
	pack
	file  *os.File
	out   *bufio.Writer
	slots []slot
	has   map[hash]bool
}

func (w *packWriter) add(h hash, stored []byte) error {
	w.slots, w.has[h] = append(w.slots, slot{h, uint32(w.size), uint32(len(stored))}), true
	w.size += int64(len(stored))
	_, err := w.out.Write(stored)
	return err
}

func (w *packWriter) isFull() bool { return w.size >= packSize || len(w.slots) == maxSlots }

// finish closes the file, which is on its way to the disk but not synced.
func (w *packWriter) finish() error {
	order := binary.BigEndian
	table := make([]byte, 0, len(w.slots)*slotSize+trailerSize)
	for _, s := range w.slots {
		table = order.AppendUint32(order.AppendUint32(append(table, s.hash[:]...), s.offset), s.length)
	}
	table = append(order.AppendUint32(order.AppendUint32(table, uint32(len(w.slots))), crc32.ChecksumIEEE(table)), packMagic...)
	w.count, w.size = len(w.slots), w.size+int64(len(table))
	_, _ = w.out.Write(table) // Flush returns its error.
	err := w.out.Flush()
	w.markSound(w.file)
	_ = unix.SyncFileRange(int(w.file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // It only shortens the later sync.
	return errors.Join(err, w.file.Close())
}
