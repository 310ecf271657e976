// Package halfpast holds the HTTP contract of the Halfpast message service.
// Programs that use the service import the client package instead.
package halfpast

import _ "embed"

// OpenAPI is openapi.yaml, from which the server and the clients are generated.
//
//go:embed openapi.yaml
var OpenAPI []byte
