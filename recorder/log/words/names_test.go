package words

import (
	"testing"

	"github.com/flightrec/flightrec/internal/expect"
)

func TestAValueStandsAloneOrWithinALongerName(t *testing.T) {
	const bob = "bob@corp.example"
	for _, c := range []struct{ value, payload, longer string }{
		{bob, `Write to Bob@corp.example.`, ""},
		{bob, `mailto:bob@corp.example?cc=x`, ""},
		{bob, `to='bob@corp.example'`, ""},
		{bob, `a\n-bob@corp.example.\nNext`, ""},
		{bob, `a\\nbob@corp.example.\\nNext`, ""},
		{bob, `to%3Dbob%40corp.example%20now`, ""},
		{bob, `mary.bob@corp.example, bob@corp.example`, ""},
		{bob, `Mary.Bob@corp.example.`, "mary." + bob},
		{bob, `jim-bob@corp.example`, "jim-" + bob},
		{bob, `jim__bob@corp.example`, "jim__" + bob},
		{bob, `'o'bob@corp.example'`, "o'" + bob},
		{bob, `bob@corp.example.au`, bob + ".au"},
		{bob, `bob@corp.example%2Eau`, bob + ".au"},
		{bob, `bob@corp.example\u001b[0m.au`, bob + ".au"},
		{bob, `jim\u001b[01;31m\u001b[Kbob@corp.example\u001b[m\u001b[K`, "jim" + bob},
		{bob, `jim\u001b[31m-bob@corp.example`, "jim-" + bob},
		{bob, `bob@corp.example\u001b[31m.au`, bob + ".au"},
		{bob, `to \u001b[01;31m\u001b[Kbob@corp.example\u001b[m\u001b[K now`, ""},
		{"Jane Roe", `?q=find+Jane+Roe+now`, ""},
		{"Jane Roe", `?q=Mary-Jane+Roe`, "mary-jane roe"},
		{"@corp.example", bob, ""},
		{"bob", bob, bob},
		{"jose", `jose\u0301`, "jose\u0301"},
		{"ord-1234", `/orders/ord-1234/lines`, ""},
		{"ord-1234", `ord-1234's total`, ""},
		{"ord-1234", `注文ord-1234です`, ""},
		{"ord-1234", `ord-1234-7 ord-12345`, "ord-1234-7"},
		{"ord-1234", `/orders/ord-1234.json`, "ord-1234.json"},
	} {
		value, err := Parse(c.value)
		expect.NoError(t, err)
		if alone, longer := value.Alone(AppendText(nil, []byte(c.payload))); alone != (c.longer == "") || longer != c.longer {
			t.Errorf("%s in %s: alone %v, within %q", c.value, c.payload, alone, longer)
		}
	}
}
