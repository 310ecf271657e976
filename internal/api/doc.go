// Package api is the server's own copy of the request and reply types, generated from openapi.yaml.
package api

//go:generate go tool oapi-codegen -config oapi-codegen.yaml ../../openapi.yaml
