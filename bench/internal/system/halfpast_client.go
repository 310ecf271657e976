package system

import (
	"encoding/json"
	"time"

	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/client"
)

// ThroughClient is a topic whose publishers all call one Go client, as the goroutines of a service do.
type ThroughClient struct {
	*Topic
	Client *client.Client
}

// Publisher calls Publish for each body.
func (h ThroughClient) Publisher(t *rig.Turn) Publish {
	return func(bodies [][]byte, due time.Time) {
		for _, data := range bodies {
			_, err := h.Client.Publish(t.Ctx, client.Message{Topic: h.Name, Body: json.RawMessage(data), DeliverAt: due})
			t.Must(err)
		}
	}
}
