package checkpoint

import (
	"errors"
	"slices"
	"time"
)

// Commit makes a draft a checkpoint, in place of any that has its ID. The rename of its record is the one step at
// which it comes to exist, and all that it names is durable before that.
func (s *Store) Commit(d *Draft, records []Record) error {
	d.CreatedAt = time.Now().UTC()
	if len(records) > 0 && !d.CreatedAt.After(records[len(records)-1].CreatedAt) { // The clock was set back.
		d.CreatedAt = records[len(records)-1].CreatedAt.Add(time.Nanosecond)
	}
	name := d.ID + recordSuffix
	data, err := seal(d.Record)
	if err == nil {
		// If this process is killed, the partial record tells the next that there may be unused packs.
		err = s.dir.stage(name, data)
	}
	if err == nil {
		err = s.blobs.commit()
	}
	if err == nil {
		err = s.dir.publish(name)
	}
	if err != nil {
		return err
	}
	return s.dir.sync()
}

// Thoroughness says how much work is worth spending to free space.
type Thoroughness int

// The degrees of thoroughness.
const (
	// Quick leaves a pack of which little is unused.
	Quick Thoroughness = iota
	// Thorough leaves no unused byte.
	Thorough
)

// Delete removes checkpoints. Collect frees their space.
func (s *Store) Delete(gone ...Record) error {
	for _, r := range gone {
		if err := s.dir.remove(r.ID + recordSuffix); err != nil {
			return err
		}
		s.untidy = true
	}
	if len(gone) == 0 {
		return nil
	}
	return s.dir.sync()
}

// Collect frees what no checkpoint needs, if there may be any, or if the store is over limit. A failure loses nothing.
func (s *Store) Collect(how Thoroughness, limit int64) error {
	b, err := s.load()
	if err != nil {
		return err
	}
	if limit > 0 && b.size() > limit {
		how = Thorough
	}
	if !s.untidy && how == Quick && len(b.smallPacks()) == 0 {
		return nil
	}
	defer s.unload()
	records, err := s.Records()
	if err != nil || slices.ContainsFunc(records, func(r Record) bool { return errors.Is(r.Damage, ErrVersion) }) {
		return err
	}
	used := b.newMarks()
	if err := used.addAll(records); err != nil {
		return err
	}
	if len(records) == 0 {
		for _, name := range b.unreadable {
			err = errors.Join(err, s.dir.remove(name))
		}
	}
	s.untidy = false
	return errors.Join(err, b.sweep(used, how))
}
