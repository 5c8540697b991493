// Package schedules keeps the records of scheduled services on the data volume.
package schedules

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// Threads is how many threads a Store keeps waiting for the disk.
const Threads = 1

const formatVersion = 1

type file struct {
	Version  int                        `json:"version"`
	Services map[string]services.Record `json:"services"`
}

// Store is the file of records. Only Load and Flush wait for the disk.
type Store struct {
	// path is "" where there is no data volume, and nothing is kept.
	path string
	log  zerolog.Logger

	mu      sync.Mutex
	records map[string]services.Record
	dirty   bool
	// written is closed when the writer has caught up. It is nil while there is no writer.
	written chan struct{}
}

// New returns the store of a data volume, which may be "".
func New(dataDir string, log zerolog.Logger) *Store {
	s := &Store{log: log, records: make(map[string]services.Record)}
	if dataDir != "" {
		s.path = filepath.Join(paths.SupervisorLogs(dataDir), "schedules.json")
	}
	return s
}

// Load returns the records of the last boot. Schedules work without them, so a bad file is only reported.
func (s *Store) Load() map[string]services.Record {
	if s.path == "" {
		return nil
	}
	var stored file
	data, err := safefile.ReadText(s.path)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Warn().Err(err).Str("file", s.path).Msg("the schedules' last runs are unknown, so no missed run is made up")
		return nil
	}
	return stored.Services
}

// Save has a record written.
func (s *Store) Save(name string, record services.Record) {
	if s.path == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[name], s.dirty = record, true
	if s.written == nil {
		s.written = make(chan struct{})
		go s.write()
	}
}

func (s *Store) write() {
	for {
		s.mu.Lock()
		if !s.dirty {
			close(s.written)
			s.written = nil
			s.mu.Unlock()
			return
		}
		s.dirty = false
		data, err := json.Marshal(file{formatVersion, s.records})
		s.mu.Unlock()
		if err == nil {
			err = os.MkdirAll(filepath.Dir(s.path), 0o755)
		}
		if err == nil {
			err = safefile.Write(s.path, data, 0o644)
		}
		if err != nil {
			s.log.Warn().Err(err).Msg("cannot save the schedules' last runs; after a restart, catch_up may repeat one")
		}
	}
}

// Flush waits until all that was saved is written, or the time is up.
func (s *Store) Flush(timeout time.Duration) {
	s.mu.Lock()
	written := s.written
	s.mu.Unlock()
	if written != nil {
		select {
		case <-written:
		case <-time.After(timeout):
		}
	}
}
