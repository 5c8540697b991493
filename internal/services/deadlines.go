package services

import (
	"container/heap"
	"time"
)

// deadlines is a heap of the services that have one, the earliest first. A service's slot is
// its index plus one, so that the zero value is in no heap.
type deadlines []*service

func (d *deadlines) set(s *service, at time.Time) {
	d.clear(s)
	s.deadline = at
	heap.Push(d, s)
}

func (d *deadlines) clear(s *service) {
	if s.slot != 0 {
		heap.Remove(d, s.slot-1)
	}
}

// due removes and returns a service whose deadline has come, or nil.
func (d *deadlines) due(now time.Time) *service {
	if len(*d) == 0 || (*d)[0].deadline.After(now) {
		return nil
	}
	s := (*d)[0]
	d.clear(s)
	return s
}

func (d *deadlines) Len() int           { return len(*d) }
func (d *deadlines) Less(i, j int) bool { return (*d)[i].deadline.Before((*d)[j].deadline) }

func (d *deadlines) Swap(i, j int) {
	h := *d
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i+1, j+1
}

func (d *deadlines) Push(x any) {
	if s, ok := x.(*service); ok {
		*d = append(*d, s)
		s.slot = len(*d)
	}
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	s := (*d)[last]
	(*d)[last], *d, s.slot = nil, (*d)[:last], 0
	return s
}
