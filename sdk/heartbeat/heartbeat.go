// Package heartbeat reports a Go service instance to a Tidegate cluster, which monitors
// it and can route requests to it. Call [Run] with the [Sender] from [ToNode] or [ToRedis].
package heartbeat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"time"
)

const (
	defaultInterval, minInterval, maxInterval = 5 * time.Second, 100 * time.Millisecond, time.Hour

	sendTimeout = 2 * time.Second
)

// An Instance is one running copy of an application.
type Instance struct {
	Application string `json:"application"`
	// Name identifies the instance within its application. The default is Host and
	// Port or, if Host is empty, the machine's host name.
	Name string `json:"instance,omitempty"`
	// Host and Port are the address on which the instance serves requests, if any.
	Host    string `json:"host,omitempty"`
	Port    int    `json:"port,omitempty"`
	Version string `json:"version,omitempty"`
	// Every is the interval between heartbeats, from 100ms to 1h. The default is 5s.
	Every time.Duration `json:"-"`
	// Figures, if set, returns the metrics to send with each heartbeat. NaN and
	// infinite values are omitted.
	Figures func() map[string]float64 `json:"-"`
	// Log receives a message when heartbeats start and stop failing. The default is slog.Default().
	Log *slog.Logger `json:"-"`
}

// A Sender delivers one heartbeat, whose payload is a JSON object.
type Sender func(ctx context.Context, payload []byte) error

// ErrRefused marks a failure that a retry cannot fix, such as an invalid token.
var ErrRefused = errors.New("the heartbeat was refused")

// Run sends heartbeats until ctx ends, then deregisters the instance and returns the
// error of doing so. It continues through outages, and returns early only if instance is
// invalid or the first heartbeat fails with [ErrRefused].
func Run(ctx context.Context, send Sender, instance Instance) error {
	instance.Every = cmp.Or(instance.Every, defaultInterval)
	switch {
	case instance.Application == "":
		return errors.New("heartbeat: Instance.Application is required")
	case instance.Every < minInterval || instance.Every > maxInterval:
		return fmt.Errorf("heartbeat: Instance.Every is %v, expected 100ms to 1h", instance.Every)
	}
	if instance.Name == "" && instance.Host == "" {
		var err error
		if instance.Name, err = os.Hostname(); err != nil {
			return err
		}
	}
	log, ticker := cmp.Or(instance.Log, slog.Default()), time.NewTicker(instance.Every)
	defer ticker.Stop()
	for isFirst, isFailing := true, false; ; isFirst = false {
		err := instance.sendHeartbeat(ctx, send, false)
		switch {
		case isFirst && errors.Is(err, ErrRefused):
			return err
		case err != nil && !isFailing:
			log.Warn("heartbeats are failing", "error", err)
		case err == nil && isFailing:
			log.Info("heartbeats have recovered")
		}
		isFailing = err != nil
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return instance.sendHeartbeat(ctx, send, true)
		}
	}
}

// sendHeartbeat ignores ctx's cancellation, because an abandoned heartbeat could arrive
// after the deregistration and undo it.
func (i Instance) sendHeartbeat(ctx context.Context, send Sender, isStopping bool) error {
	var metrics map[string]float64
	if i.Figures != nil && !isStopping {
		metrics = maps.Clone(i.Figures())
		maps.DeleteFunc(metrics, func(_ string, v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
	}
	payload, err := json.Marshal(struct {
		Instance
		Every   string             `json:"every"`
		Figures map[string]float64 `json:"figures,omitempty"`
		Goodbye bool               `json:"goodbye,omitempty"`
	}{i, i.Every.String(), metrics, isStopping})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	return send(ctx, payload)
}
