// Package e2e tests the built binary through its listeners, admin API and command line.
package e2e
