package suite

import (
	"testing"

	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
)

func TestOnlyAClearlyDearerBuildFails(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		micros []float64 // of the new build's node, where the old one's takes 50 and the database 50 under both
		worse  bool
	}{
		"the same":                 {[]float64{50, 50, 50}, false},
		"cheaper":                  {[]float64{20, 25, 30}, false},
		"a little dearer":          {[]float64{55, 56, 57}, false},
		"one slow turn":            {[]float64{50, 200, 50}, false},
		"dearer, but not steadily": {[]float64{45, 70, 70, 48, 70, 70}, false},
		"dearer in all but one":    {[]float64{45, 70, 70, 70, 70, 70}, true},
		"dearer":                   {[]float64{65, 70, 62}, true},
	} {
		m := match{round: []workload{{name: "w"}}, results: samples{}}
		add := func(build contender, cost rig.Usage) {
			key := [2]string{"w", build.name}
			m.results[key] = append(m.results[key], sample{cost: cost})
		}
		for _, micros := range c.micros {
			add(oldBuild, rig.Usage{Servers: 50, Database: 50})
			add(newBuild, rig.Usage{Servers: micros, Database: 50, Load: 1000})
		}
		var out report.Report
		m.report(&out)
		if out.Changes[0].Worse != c.worse || (len(out.Failures) > 0) != c.worse {
			t.Errorf("%s: got %+v and the failures %q", name, out.Changes[0], out.Failures)
		}
	}
}
