// Package profilestore persists a limiter's endpoint profiles across restarts.
package profilestore

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/admission/limiter"
	"github.com/tidegate/tidegate/proxy/internal/platform/atomicfile"
	"github.com/tidegate/tidegate/proxy/internal/platform/periodic"
)

const (
	// MaxAge is how long a record is used after it was last written.
	MaxAge = 30 * 24 * time.Hour

	recordVersion  = 1
	saveInterval   = 10 * time.Second
	backendTimeout = 250 * time.Millisecond
)

// A Backend holds one record.
type Backend interface {
	// Load returns nil if there is no record, or none younger than MaxAge.
	Load(context.Context) ([]byte, error)
	Save(ctx context.Context, record []byte) error
}

type record struct {
	Version  int               `json:"version"`
	Profiles []limiter.Profile `json:"profiles"`
}

// A Store copies a limiter's profiles to and from backends. Its failures are only
// logged, since a limiter measures missing profiles again.
type Store struct {
	Limiter  *limiter.Limiter
	Backends []Backend // For each endpoint, the first with a profile wins.
	Log      *slog.Logger

	saved []limiter.Profile
}

// Run restores the profiles, and saves them as they change and when ctx ends.
func (s *Store) Run(ctx context.Context) {
	for _, backend := range s.Backends {
		s.restore(ctx, backend)
	}
	s.saved = s.Limiter.GetProfiles()
	periodic.Run(ctx, saveInterval, func() { s.save(ctx) })
	s.save(context.WithoutCancel(ctx))
}

func (s *Store) restore(ctx context.Context, backend Backend) {
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	var r record
	data, err := backend.Load(ctx)
	if len(data) > 0 {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		s.Log.Debug("cannot load the limiter's learnt profiles", "error", err)
	} else if r.Version == recordVersion {
		s.Limiter.RestoreProfiles(r.Profiles)
	}
}

func (s *Store) save(ctx context.Context) {
	profiles := s.Limiter.GetProfiles()
	if reflect.DeepEqual(profiles, s.saved) {
		return
	}
	if err := s.write(ctx, profiles); err != nil { // The next call tries again.
		s.Log.Debug("cannot save the limiter's learnt profiles", "error", err)
		return
	}
	s.saved = profiles
}

// write gives each backend its own timeout, so that a slow disk does not use up Redis's.
func (s *Store) write(ctx context.Context, profiles []limiter.Profile) error {
	data, err := json.Marshal(record{recordVersion, profiles})
	if err != nil {
		return err
	}
	for _, backend := range s.Backends {
		ctx, cancel := context.WithTimeout(ctx, backendTimeout)
		err = errors.Join(err, backend.Save(ctx, data))
		cancel()
	}
	return err
}

// A File is a Backend at this path. Its directory must hold only such files.
type File string

// Load also removes the directory's expired files, which upstreams that no
// longer exist have left.
func (f File) Load(context.Context) ([]byte, error) {
	directory := filepath.Dir(string(f))
	entries, _ := os.ReadDir(directory) // ReadFile reports what is wrong with it.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > MaxAge {
			_ = os.Remove(filepath.Join(directory, entry.Name())) // Another node may have been first.
		}
	}
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Save creates the directory if needed.
func (f File) Save(_ context.Context, record []byte) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(string(f), record, 0o600)
}
