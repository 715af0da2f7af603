package host

import (
	"bytes"
	"errors"

	"github.com/tidegate/tidegate/proxy/internal/wasm/fuel"
)

// minSnapshotFuel is the startup cost, about half a second, from which instances are copied from a snapshot.
// Cheaper modules start each instance separately, which also gives each its own random seeds.
const minSnapshotFuel = 1_000_000_000

// A Snapshot is the state of an instance after its startup. Instances created from
// it start in milliseconds and share its memory until they write to it.
type Snapshot struct {
	env        *Env
	image      *image // The memory, without its trailing zeros.
	memorySize uint32
	globals    []uint64
}

// TakeSnapshot returns the state of in, which must have served no request. It returns nil
// if the startup was cheap, if the state cannot be copied, or if the platform lacks support.
func (in *Instance) TakeSnapshot() *Snapshot {
	globals, isRestorable := fuel.ListGlobals(in.module)
	if in.startFuelUsed < minSnapshotFuel || !isRestorable {
		return nil
	}
	content := in.Memory.bytes[:max(len(bytes.TrimRight(in.Memory.bytes, "\x00")), min(len(in.Memory.bytes), 1))]
	image, err := newImage([]fuel.Segment{{Bytes: content}})
	if err != nil {
		return nil
	}
	s := &Snapshot{env: in.Env, image: image, memorySize: in.Memory.Size()}
	for _, global := range globals {
		s.globals = append(s.globals, global.Get())
	}
	return s
}

// NewInstance is like Env.NewInstance, but restores s instead of running the start functions.
func (s *Snapshot) NewInstance(data any, setup func(*Instance) error) (*Instance, error) {
	return s.env.newInstance(data, s.restore, setup)
}

func (s *Snapshot) restore(in *Instance) error {
	if _, ok := in.module.Memory().Grow((s.memorySize - in.Memory.Size()) / pageSize); !ok {
		return errors.New("restore the plugin's snapshot: cannot allocate its memory")
	}
	globals, _ := fuel.ListGlobals(in.module)
	for i, global := range globals {
		global.Set(s.globals[i])
	}
	if err := in.Memory.clear(); err != nil {
		return err
	}
	return s.image.copyInto(in.Memory)
}
