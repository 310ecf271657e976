package history

import "testing"

func TestTransactionsInOrder(t *testing.T) {
	t.Parallel()
	const (
		first      = "1 2 p prepare ok transaction=s order_key=k a;"
		second     = "3 4 p prepare ok transaction=t order_key=k b;"
		commitsOne = "20 21 p commit ok transaction=s state=committed;"
		commitsTwo = "5 6 p commit ok transaction=t state=committed;"
		bThenA     = "90 91 z audit ok b,at=0/0,key=k a,at=0/1,key=k"
		onlyB      = "20 21 p rollback ok transaction=s state=rolled_back; 90 91 z audit ok b,at=0/0,key=k"
	)
	run(t, []example{
		{"in the order of prepares", "", first + second + commitsTwo + commitsOne + aAndB, nil},
		{"in the order of commits", "", first + second + commitsTwo + commitsOne + bThenA, flaws(OutOfTurn)},
		{"prepared at once", "", first + "1 4 p prepare ok transaction=t order_key=k b;" + commitsTwo + commitsOne + bThenA, nil},
		{"another key", "", first + "3 4 p prepare ok transaction=t order_key=j b;" + commitsTwo + commitsOne + bThenA, nil},
		{"after a rollback", "", first + second + commitsTwo + "22 23 r read ok b,at=0/0;" + onlyB, nil},
		{"before a rollback", "", first + second + commitsTwo + "7 8 r read ok b,at=0/0;" + onlyB, flaws(OutOfTurn)},
		{"stuck", "", first + second + commitsTwo + commitsOne + justA, flaws(Lost)},
	})
}
