// Importer publishes one message to the server at the given URL, and prints its id.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/halfpast/halfpast/client"
)

func main() {
	c, err := client.New(os.Args[1], client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	published, err := c.Publish(context.Background(), client.Message{Topic: "imported", Body: "from another module"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(published.ID)
}
