package broker

import "testing"

func TestAStepOfRetentionIsBoundedInBytes(t *testing.T) {
	r := newRig(t)
	g := r.group("large", `{}`)
	const rows = 6
	for range rows {
		r.fill(g, 1)
	}
	// Each row claims to be so large that a step has room for two.
	r.sql(`UPDATE halfpast.log SET bytes = 16 << 20, stored_at = now() - interval '10 years';
		UPDATE halfpast.topics SET keep_unconsumed = false`)
	for want := int64(2); want <= rows; want += 2 {
		left, err := r.repo.Upkeep.Retain(t.Context(), g.Topic.ID)
		r.ok(err)
		bounds, err := r.repo.Log.Bounds(t.Context(), []int64{g.Topic.ID})
		r.ok(err)
		if floor := bounds[g.Topic.ID].Floors[0]; floor != want || left.More != (want < rows) {
			t.Fatalf("the floor is %d, want %d; more is %t", floor, want, left.More)
		}
	}
}
