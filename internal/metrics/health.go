package metrics

import (
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

var groupHealth = gauge("group_health", "1 for each reason in a group's health, or for the status ok if there is none.",
	"topic", "group", "status", "reason")

func (r *reading) addHealth(g *repo.GroupStatus) {
	health := g.Health(r.now())
	if len(health) == 0 {
		r.add(groupHealth, 1, g.Group.Topic.Name, g.Group.Name, mq.SeverityOK.String(), "")
	}
	for _, reason := range health {
		r.add(groupHealth, 1, g.Group.Topic.Name, g.Group.Name, reason.Severity.String(), reason.Code)
	}
}
