package api

import (
	"errors"
	"net/http"

	"github.com/tidegate/tidegate/proxy/internal/services/registry"
)

// An InstanceID is the response to a heartbeat or a registration.
type InstanceID struct {
	ID string `json:"id"`
}

// RegisterInstances adds the registry's lists, the heartbeat endpoint, and the
// endpoints that Spring Boot Admin clients use.
func (a *API) RegisterInstances(r *registry.Registry) {
	a.RegisterResource("cluster", func() any { return r.GetSummary() })
	a.RegisterResource("applications", func() any { return r.ListApplications() })
	a.handleJSON("GET /api/v1/instances", accessAdmin, func(*http.Request) (any, error) { return r.ListInstances(), nil })
	a.handleJSON("GET /api/v1/instances/{id}", accessAdmin, func(request *http.Request) (any, error) {
		if instance, ok := r.GetInstance(request.PathValue("id")); ok {
			return instance, nil
		}
		return nil, newInstanceNotFound(request)
	})
	a.handleJSON("POST /api/v1/heartbeats", accessService, func(request *http.Request) (any, error) {
		var beat registry.Heartbeat
		if err := readJSON(request, &beat); err != nil {
			return nil, err
		}
		id, err := r.RecordHeartbeat(beat)
		return InstanceID{id}, mapRegistryError(err)
	})
	for _, path := range []string{"/instances", "/api/applications"} {
		a.handleJSON("POST "+path, accessService, func(request *http.Request) (any, error) {
			id, err := registerInstance(r, request)
			return customResponse{http.StatusCreated, path + "/" + id, InstanceID{id}}, err
		})
		a.handleJSON("DELETE "+path+"/{id}", accessService, func(request *http.Request) (any, error) {
			if !r.Deregister(request.PathValue("id")) {
				return nil, newInstanceNotFound(request)
			}
			if path == "/instances" {
				return nil, nil
			}
			return InstanceID{request.PathValue("id")}, nil // Spring Boot Admin 1.5 returns a body.
		})
	}
}

func registerInstance(r *registry.Registry, request *http.Request) (id string, err error) {
	body, err := readBody(request)
	if err != nil {
		return "", err
	}
	registration, err := registry.ParseRegistration(body)
	if err == nil {
		id, err = r.Register(registration)
	}
	return id, mapRegistryError(err)
}

func mapRegistryError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, registry.ErrFull):
		return newProblem(http.StatusTooManyRequests, "%v", err)
	}
	return newProblem(http.StatusBadRequest, "%v", err)
}

func newInstanceNotFound(r *http.Request) error {
	return newProblem(http.StatusNotFound, "there is no instance %q", r.PathValue("id"))
}
