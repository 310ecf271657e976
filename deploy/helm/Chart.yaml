apiVersion: v2
name: halfpast
description: Transactional and delayed messages over HTTP, on PostgreSQL
type: application
version: 0.1.0
