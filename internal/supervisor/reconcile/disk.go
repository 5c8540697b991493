package reconcile

import (
	"errors"
	"time"
)

// writeTimeout is far more than a busy disk needs for a few small files.
const writeTimeout = 15 * time.Second

var errDiskHangs = errors.New("the data volume does not answer")

// disk runs the jobs that may block on the volume. A *workqueue.Pool is one.
type disk interface {
	Go(job func())
	Do(job func() error) error
}

// write runs a job that changes a profile's files, and gives up waiting for one that hangs. Until
// that one ends no other begins, so they land in order. The caller holds the profile's lock.
func (g *Gateways) write(gw *gateway, job func() error) error {
	if g.overdueWrite(gw) != nil {
		return errDiskHangs
	}
	var err error
	ended := make(chan struct{})
	g.disk.Go(func() {
		err = job()
		g.locked(func() {
			close(ended)
			if gw.overdue == ended {
				gw.overdue = nil
			}
		})
	})
	select {
	case <-ended:
		return err
	case <-time.After(g.writeTimeout):
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-ended:
		return err
	default:
		gw.overdue = ended
		return errDiskHangs
	}
}

func (g *Gateways) overdueWrite(gw *gateway) (ended chan struct{}) {
	g.locked(func() { ended = gw.overdue })
	return ended
}

func (g *Gateways) awaitOverdue(gw *gateway) {
	if ended := g.overdueWrite(gw); ended != nil {
		<-ended
	}
}
