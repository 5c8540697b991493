package checkpoint

import (
	"errors"
	"slices"
)

// Limits bound a task's unnamed checkpoints. Zero is no limit.
type Limits struct {
	Keep    int
	MaxSize int64
}

// evictable returns the checkpoints that one by this maker may push out, oldest first. Only the user's may push
// out those of others, since a model decides how often it asks, and how much the timer finds.
func evictable(records []Record, by Maker, spare string) []Record {
	return slices.DeleteFunc(slices.Clone(records), func(r Record) bool {
		return r.Name != "" || r.Damage != nil || r.ID == spare || by != ByUser && r.MadeBy != by
	})
}

// overCount returns the checkpoints that have to go when an unnamed one is added to records. Where those of others
// fill the limit, a model or the timer still has room for half of it.
func overCount(records []Record, by Maker, keep int, spare string) []Record {
	if keep == 0 {
		return nil
	}
	unnamed := len(evictable(records, ByUser, "")) + 1
	candidates := evictable(records, by, spare)
	count := min(unnamed-keep, len(candidates))
	if by != ByUser {
		count = min(count, len(candidates)+1-(keep+1)/2)
	}
	return candidates[:max(count, 0)]
}

func without(records, gone []Record) []Record {
	return slices.DeleteFunc(slices.Clone(records), func(r Record) bool {
		return slices.ContainsFunc(gone, func(other Record) bool { return other.ID == r.ID })
	})
}

// overSize returns the checkpoints that have to go for a draft to fit, or ErrTooBig if that would not be enough.
func (b *blobs) overSize(records []Record, d *Draft, limit int64) ([]Record, error) {
	if limit == 0 || b.size() <= limit {
		return nil, nil
	}
	candidates := evictable(records, d.MadeBy, "")
	used := b.newMarks()
	if err := used.addAll(append(without(records, candidates), d.Record)); err != nil || used.bytes > limit {
		return nil, errors.Join(err, ErrTooBig)
	}
	for i := range slices.Backward(candidates) {
		if err := used.addAll(candidates[i : i+1]); err != nil || used.bytes > limit {
			return candidates[:i+1], err
		}
	}
	return nil, nil
}

// Room returns the checkpoints that have to go to make room for a draft, whose Name and MadeBy are set. The one
// called spare is not among those that go for their number.
func (s *Store) Room(records []Record, d *Draft, limits Limits, spare string) (evicted []Record, err error) {
	if d.Name == "" {
		evicted = overCount(records, d.MadeBy, limits.Keep, spare)
	}
	more, err := s.blobs.overSize(without(records, evicted), d, limits.MaxSize)
	return slices.Concat(evicted, more), err
}
