//go:build unix

package apitest

import (
	"slices"
	"strings"

	"github.com/halfpast/halfpast/internal/pgtest"
)

// Namespace is where a [Node]'s client works on Citus, as the default namespace never leaves the coordinator.
const Namespace = "tests"

// InDefault is a flag for [Start] and [StartOn] that keeps the node's client at its bare URL on Citus too. It is for
// tests that make namespaces of their own, or that are about the node or its own database server.
const InDefault = "--in-default"

// enterNamespace points the node's client at Namespace, if the tests run on Citus.
func (n *Node) enterNamespace(flags []string) {
	n.t.Helper()
	if !pgtest.OnCitus() || n.DatabaseURL == "" || slices.Contains(flags, InDefault) {
		return
	}
	admin := n.Client
	for i, flag := range flags {
		if token, ok := strings.CutPrefix(flag, "--admin-token="); ok {
			admin = n.With(Token(token))
		} else if flag == "--admin-token" {
			admin = n.With(Token(flags[i+1]))
		}
	}
	admin.Put("/v1/namespaces/"+Namespace, nil).Want(200, 201)
	n.URL += "/ns/" + Namespace
}
