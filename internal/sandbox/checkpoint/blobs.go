package checkpoint

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

const (
	// maxBlob bounds a blob's content.
	maxBlob = 256 << 10
	// maxBlobs bounds the index, which is all that grows in memory with a store: 8 bytes for each.
	maxBlobs     = 16 << 20
	maxOpenPacks = 16
	// windowSlots is how many slots are read at once. Files are looked up in the order in which they were stored.
	windowSlots = 64
)

// blobs finds and adds a store's blobs. It is safe for concurrent use.
type blobs struct {
	dir folder

	mu sync.Mutex
	// packs is in the order of their blobs' numbers.
	packs []*pack
	// unreadable names the packs that have no table.
	unreadable []string
	// index is sorted. Each element is the first 32 bits of a hash, and then that blob's number.
	index []uint64
	files map[*pack]*openPack

	writing *packWriter
	// added counts the bytes that have been written.
	added int64

	encoder *zstd.Encoder
	decoder *zstd.Decoder
	stored  []byte
}

// openPack is a pack's file, with the part of its table that was read last.
type openPack struct {
	*os.File
	window []byte
	// from is the first slot in window.
	from int
}

func (f *openPack) slot(p *pack, i int) (slot, error) {
	if from := i - i%windowSlots; len(f.window) == 0 || f.from != from {
		size := min(windowSlots, p.count-from) * slotSize
		f.window, f.from = slices.Grow(f.window[:0], size)[:size], from
		if err := readAt(f.File, f.window, p.tableAt()+int64(from*slotSize)); err != nil {
			f.window = nil
			return slot{}, err
		}
	}
	return parseSlot(f.window[(i-f.from)*slotSize:]), nil
}

func hashOf(k kind, data []byte) (h hash) {
	sum := sha256.New()
	sum.Write([]byte{byte(k)})
	sum.Write(data)
	sum.Sum(h[:0])
	return h
}

func indexKey(h hash, number int) uint64 {
	return uint64(binary.BigEndian.Uint32(h[:]))<<32 | uint64(number)
}

func loadBlobs(dir folder) (*blobs, error) {
	names, err := dir.names()
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	b := &blobs{dir: dir, files: map[*pack]*openPack{}}
	for _, name := range names {
		if p, isPack := parsePackName(name); isPack {
			if err := b.loadPack(p); errors.Is(err, ErrDamaged) {
				b.unreadable = append(b.unreadable, name)
			} else if err != nil {
				b.close()
				return nil, err
			}
		}
	}
	slices.Sort(b.index)
	return b, nil
}

// loadPack checks every blob of a pack that something has written to, and leaves out the bad ones. So a new
// checkpoint stores them again, and does not inherit the damage.
func (b *blobs) loadPack(p *pack) error {
	f, info, err := b.dir.open(p.name(), unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	p.size, p.first = info.Size(), b.count()
	slots, err := p.readTable(f)
	if err != nil {
		return err
	}
	if p.first+p.count > maxBlobs {
		return errTooManyBlobs
	}
	suspect, before := !p.looksSound(info.ModTime()), len(b.index)
	var data []byte
	for i, s := range slots {
		if suspect {
			if data, err = b.decode(f, s, data); errors.Is(err, ErrDamaged) {
				continue
			} else if err != nil {
				return err
			}
		}
		b.index = append(b.index, indexKey(s.hash, p.first+i))
	}
	if suspect && len(b.index)-before == p.count {
		p.markSound(f)
	}
	b.packs = append(b.packs, p)
	return nil
}

var errTooManyBlobs = fmt.Errorf("%w: a task's checkpoints can have %d pieces in all", ErrTooBig, maxBlobs)

func (b *blobs) count() int {
	if len(b.packs) == 0 {
		return 0
	}
	last := b.packs[len(b.packs)-1]
	return last.first + last.count
}

func (b *blobs) size() (bytes int64) {
	for _, p := range b.packs {
		bytes += p.size
	}
	return bytes
}

func (b *blobs) fileLocked(p *pack) (*openPack, error) {
	if f := b.files[p]; f != nil {
		return f, nil
	}
	if len(b.files) == maxOpenPacks {
		b.closeFiles()
	}
	name := p.name()
	if p.staged {
		name += partial
	}
	f, _, err := b.dir.open(name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	b.files[p] = &openPack{File: f}
	return b.files[p], nil
}

func (b *blobs) closeFiles() {
	for _, f := range b.files {
		f.Close()
	}
	clear(b.files)
}

// location is where a blob is.
type location struct {
	slot
	pack   *pack
	number int
}

var errMissing = damaged("a part of it is missing, or does not match its checksum")

// locate finds the newest copy of a blob in a finished pack.
func (b *blobs) locate(h hash) (location, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.locateLocked(h)
}

func (b *blobs) locateLocked(h hash) (location, error) {
	key := indexKey(h, maxBlobs)
	end, _ := slices.BinarySearch(b.index, key)
	for i := end - 1; i >= 0 && b.index[i]>>32 == key>>32; i-- {
		number := int(uint32(b.index[i]))
		at, _ := slices.BinarySearchFunc(b.packs, number, func(p *pack, number int) int { return cmp.Compare(p.first+p.count-1, number) })
		p := b.packs[at]
		f, err := b.fileLocked(p)
		if err != nil {
			return location{}, err
		}
		if found, err := f.slot(p, number-p.first); err != nil || found.hash == h {
			return location{found, p, number}, err
		}
	}
	return location{}, errMissing
}

// read returns a blob's content, which it has checked, in place of what is in buffer.
func (b *blobs) read(ref Ref, buffer []byte) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	at, err := b.locateLocked(ref.hash)
	if err != nil {
		return nil, err
	}
	f := b.files[at.pack].File
	data, err := b.decode(f, at.slot, buffer)
	if errors.Is(err, ErrDamaged) {
		_ = unix.Futimes(int(f.Fd()), nil) // The next load then checks the whole pack.
	} else if err == nil && (kind(b.stored[0]) != ref.kind || ref.kind != indexKind && int64(len(data)) != ref.size) {
		err = damaged("a part of it is not what its reference says")
	}
	return data, err
}

// readStored reads a blob into b.stored as it is in the pack: its kind, and then a zstd frame.
func (b *blobs) readStored(f *os.File, s slot) error {
	if s.length < 1 || s.length > 2*maxBlob {
		return damaged("%s has a blob of %d bytes", f.Name(), s.length)
	}
	b.stored = slices.Grow(b.stored[:0], int(s.length))[:s.length]
	return readAt(f, b.stored, int64(s.offset))
}

func (b *blobs) decode(f *os.File, s slot, buffer []byte) (data []byte, err error) {
	if b.decoder == nil {
		if b.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBlob)); err != nil {
			return nil, err
		}
	}
	if err := b.readStored(f, s); err != nil {
		return nil, err
	}
	if data, err = b.decoder.DecodeAll(b.stored[1:], buffer[:0]); err != nil || hashOf(kind(b.stored[0]), data) != s.hash {
		return nil, damaged("a part of %s does not match its checksum", f.Name())
	}
	return data, nil
}

// put stores a blob, unless the store has it.
func (b *blobs) put(k kind, data []byte) (Ref, error) {
	ref := refOf(k, data)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.writing != nil && b.writing.has[ref.hash] {
		return ref, nil
	}
	_, err := b.locateLocked(ref.hash)
	if !errors.Is(err, ErrDamaged) {
		return ref, err
	}
	if b.encoder == nil {
		b.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(maxBlob), zstd.WithEncoderCRC(false))
		if err != nil {
			return ref, err
		}
	}
	b.stored = b.encoder.EncodeAll(data, append(b.stored[:0], byte(k)))
	return ref, b.addLocked(ref.hash)
}

// addLocked writes b.stored to the pack that is being made.
func (b *blobs) addLocked(h hash) error {
	if b.writing == nil {
		w := &packWriter{pack: pack{born: time.Now().UnixNano(), first: b.count(), staged: true}, has: map[hash]bool{}}
		if w.first+maxSlots > maxBlobs {
			return errTooManyBlobs
		}
		if len(b.packs) > 0 {
			w.born = max(w.born, b.packs[len(b.packs)-1].born+1)
		}
		var err error
		if w.file, err = b.dir.create(w.name()); err != nil {
			return err
		}
		w.out = bufio.NewWriterSize(w.file, maxBlob)
		b.writing = w
	}
	b.added += int64(len(b.stored) + slotSize)
	if err := b.writing.add(h, b.stored); err != nil || !b.writing.isFull() {
		return err
	}
	return b.flushLocked()
}

// flush makes all that was put readable.
func (b *blobs) flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.flushLocked()
}

func (b *blobs) flushLocked() error {
	w := b.writing
	if w == nil {
		return nil
	}
	err := w.finish()
	b.writing, b.packs = nil, append(b.packs, new(w.pack))
	keys := make([]uint64, len(w.slots))
	for i, s := range w.slots {
		keys[i] = indexKey(s.hash, w.first+i)
	}
	slices.Sort(keys)
	b.index = mergeSorted(b.index, keys)
	return err
}

// mergeSorted adds more to into, from the back, so that it needs no second copy.
func mergeSorted(into, more []uint64) []uint64 {
	i, j := len(into)-1, len(more)-1
	into = append(into, more...)
	for at := len(into) - 1; j >= 0; at-- {
		if i >= 0 && into[i] > more[j] {
			into[at], i = into[i], i-1
		} else {
			into[at], j = more[j], j-1
		}
	}
	return into
}

// commit makes all that was put durable.
func (b *blobs) commit() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.flushLocked(); err != nil {
		return err
	}
	staged := slices.DeleteFunc(slices.Clone(b.packs), func(p *pack) bool { return !p.staged })
	for _, p := range staged {
		f, err := b.fileLocked(p)
		if err == nil {
			err = f.Sync()
		}
		if err != nil {
			return err
		}
	}
	for _, p := range staged {
		if err := b.dir.publish(p.name()); err != nil {
			return err
		}
		p.staged = false
	}
	return b.dir.sync()
}

// close removes what was not committed. What cannot be removed is left for the next holder of the lock.
func (b *blobs) close() {
	b.closeFiles()
	if b.writing != nil {
		b.writing.file.Close()
		b.packs = append(b.packs, &b.writing.pack)
	}
	for _, p := range b.packs {
		if p.staged {
			_ = b.dir.remove(p.name() + partial)
		}
	}
	if b.decoder != nil {
		b.decoder.Close()
	}
}
