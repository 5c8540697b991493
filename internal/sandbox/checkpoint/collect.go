package checkpoint

import (
	"errors"
	"slices"
)

const (
	// A pack is written again once this part of it is unused.
	unusedShare = 8
	// Packs under smallPack are joined once there are more than maxSmallPacks, as each checkpoint adds one.
	smallPack     = packSize / 16
	maxSmallPacks = 64
)

// marks is a set of blobs, with one bit for each.
type marks struct {
	blobs *blobs
	bits  []uint64
	// bytes is what they take in their packs.
	bytes int64
}

func (b *blobs) newMarks() *marks { return &marks{blobs: b, bits: make([]uint64, b.count()/64+1)} }

func (m *marks) has(number int) bool { return m.bits[number/64]&(1<<(number%64)) != 0 }

// addAll marks all that can still be read of the checkpoints.
func (m *marks) addAll(records []Record) error {
	for _, r := range records {
		if err := m.add(r.Listing, true); err != nil {
			return err
		}
	}
	return nil
}

// add does not look into a blob that is marked already, so what checkpoints share is read once.
func (m *marks) add(whole Ref, isListing bool) error {
	err := m.blobs.walk(whole, func(ref Ref) error {
		if ref.kind == holeKind {
			return nil
		}
		at, err := m.blobs.locate(ref.hash)
		switch {
		case errors.Is(err, ErrDamaged), err == nil && m.has(at.number):
			return errSkip
		case err != nil:
			return err
		}
		m.bits[at.number/64] |= 1 << (at.number % 64)
		m.bytes += int64(at.length) + slotSize
		if ref.kind != entriesKind || !isListing {
			return nil
		}
		return unlessDamaged(m.blobs.eachInPiece(ref, func(it item) error { return m.add(it.content, false) }))
	})
	return unlessDamaged(err)
}

func unlessDamaged(err error) error {
	if errors.Is(err, ErrDamaged) {
		return nil
	}
	return err
}

// smallPacks returns those that are due to be joined.
func (b *blobs) smallPacks() []*pack {
	small := slices.DeleteFunc(slices.Clone(b.packs), func(p *pack) bool { return p.size >= smallPack || p.count > maxSlots/16 })
	if len(small) <= maxSmallPacks {
		return nil
	}
	return small
}

// usedSlots returns the marked slots of a pack, and the bytes that they take.
func (b *blobs) usedSlots(p *pack, used *marks) (slots []slot, bytes int64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f, err := b.fileLocked(p)
	if err != nil {
		return nil, 0, err
	}
	count := p.count
	all, err := p.readTable(f.File)
	if p.count != count {
		return nil, 0, damaged("%s has changed", p.name())
	}
	for i, s := range all {
		if used.has(p.first + i) {
			slots, bytes = append(slots, s), bytes+int64(s.length)+slotSize
		}
	}
	return slots, bytes, err
}

// sweep first removes the packs that nothing uses, which needs no free space. Then it copies what is used out of
// those that are worth it, and removes each only when the copy is durable.
func (b *blobs) sweep(used *marks, how Thoroughness) error {
	var sparse []*pack
	small := b.smallPacks()
	for _, p := range b.packs {
		slots, bytes, err := b.usedSlots(p, used)
		switch {
		case err != nil:
		case len(slots) == 0:
			err = b.dir.remove(p.name())
		case len(slots) < p.count && (how == Thorough || p.size-bytes > p.size/unusedShare), slices.Contains(small, p):
			sparse = append(sparse, p)
		}
		if err != nil {
			return err
		}
	}
	b.closeFiles() // A removed file takes its space for as long as it is open.
	for from, added, i := 0, b.added, 0; i < len(sparse); i++ {
		if err := b.copyUsed(sparse[i], used); err != nil {
			return err
		}
		if b.added-added < packSize/2 && i < len(sparse)-1 {
			continue
		}
		err := b.commit()
		for b.closeFiles(); err == nil && from <= i; from++ {
			err = b.dir.remove(sparse[from].name())
		}
		if added = b.added; err != nil {
			return err
		}
	}
	return nil
}

// copyUsed checks what it copies, since the new pack will count as sound. It drops what is damaged.
func (b *blobs) copyUsed(p *pack, used *marks) error {
	slots, _, err := b.usedSlots(p, used)
	b.mu.Lock()
	defer b.mu.Unlock()
	buffer := make([]byte, maxBlob)
	for i := 0; err == nil && i < len(slots); i++ {
		if _, err = b.decode(b.files[p].File, slots[i], buffer); err == nil {
			err = b.addLocked(slots[i].hash)
		}
		err = unlessDamaged(err)
	}
	return err
}
