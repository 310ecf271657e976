// Package routes is the router and parameter binding, generated from openapi.yaml.
package routes

//go:generate go run github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen -config oapi-codegen.yaml ../../../openapi.yaml
