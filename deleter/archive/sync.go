package archive

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"
)

// folderSyncs makes the names of new entries outlast a crash. The entries that are written while one round is under way
// share the next.
type folderSyncs struct {
	running sync.Mutex

	mu   sync.Mutex
	next *round // it has not begun
}

type round struct {
	once    sync.Once
	folders map[string]error
}

// above syncs each folder that may have been made for the file, by a round that begins after the call.
func (s *folderSyncs) above(file string) (err error) {
	var folders []string
	s.mu.Lock()
	if s.next == nil {
		s.next = &round{folders: map[string]error{}}
	}
	joined := s.next
	for range keyDepth {
		file = filepath.Dir(file)
		folders, joined.folders[file] = append(folders, file), nil
	}
	s.mu.Unlock()
	joined.once.Do(func() { s.run(joined) })
	for _, folder := range folders {
		err = cmp.Or(err, joined.folders[folder])
	}
	return err
}

func (s *folderSyncs) run(r *round) {
	s.running.Lock()
	defer s.running.Unlock()
	s.mu.Lock()
	s.next = nil
	s.mu.Unlock()
	for path := range r.folders {
		folder, err := os.Open(path)
		if r.folders[path] = err; err == nil {
			_ = folder.Sync() // some file systems cannot
			_ = folder.Close()
		}
	}
}
