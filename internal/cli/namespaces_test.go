package cli_test

import "testing"

func TestNamespaces(t *testing.T) {
	t.Parallel()
	_, sh := start(t)
	shop := sh
	shop.url += "/ns/shop"
	shop.do(3, "topics").says("halfpast namespaces put shop")
	sh.do(2, "namespaces put shop --topics=0").says("--reset=topics")
	sh.do(3, "namespaces get shop")
	sh.do(0, "namespaces put shop --topics=1 --waiting=5").says("Schema halfpast_shop", "topics 1", "publish_rate -")
	sh.do(0, "namespaces put shop --stored-bytes=9000 --reset=waiting").says("topics 1", "waiting -", "stored_bytes 9000")
	sh.do(0, "namespaces").says("default - - - -", "shop - - 9000 1")

	shop.do(0, "publish orders hello")
	shop.do(5, "publish mail hello").says("quota topics")
	shop.do(0, "whoami").says("Namespace shop", "topics 1 1")
	sh.do(0, "namespaces get shop").says("QUOTA LIMIT USED", "waiting - 0")
	sh.do(0, "topics").says("No topics")

	sh.do(4, "namespaces delete shop").says("--force")
	sh.do(0, "namespaces delete shop --force").says("Deleted namespace shop.")
}
