package redact

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func newRedactor(tb testing.TB, paths ...string) *Redactor {
	r, err := New(paths)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

// A case marks its secrets as «secret». split gives the input and the output wanted.
func split(marked string) (in, want string) {
	for i, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
		in += part
		if i%2 == 1 {
			part = Marker
		}
		want += part
	}
	return in, want
}

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

// Made-up tokens are joined here, so that secret scanners pass over this file.
const random = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"

func textCases() []string {
	return []string{
		"user,password\ra|b,«Hunter2x»\r", "user,password\ra,«Hunter2x»\rb,«Hunter3x»\n", "DB_PASSWORD=«a;b»\rHOST=db\r",
		"db:\r  password: |\r    «one»\r  host: db\r", "user,Password for VPN\na,«Hunter2x»", "user,Password [new]\na,«Hunter2x»",
		"PASSWORD_PROD=«[Zq8vK»\nDB_PASSWORD=«{Zq8vK!}»\nTOKEN=«[Zq8]a»", "Server=a;Pwd=«{Zq8vK}»;Password=«{Zq8;a}»;Uid=b", "password={name} token=[] secret={Name:x1}",
		"app:«a(Zq8(»@tcp(db:3306)/x,b:«y»@(db)/x", "aws configure set --profile p aws_secret_access_key «X»", "aws configure set aws_secret_access_key \\\n  «X»",
		`ran {"args":["configure","set","aws_secret_access_key","«X»","set","region","eu"]}`,
		`got {"rows":[["bob","«X»"], ["a]\"", "«Y»"],[1,null]],"n":2,"columns":["user","password"]}`,
		`<input name="password" type="text" required id="pw" class="a" value="«X y»"> <INPUT value='«X»' type=password><input name="user" value="ann">`,
		"SELECT id, password\nFROM users, orders\nWHERE a, b", "select id, password, email\nfrom users, orders, x",
		"const token = await getToken(user); secret = new Secret(a)",
		"clone with «ghp_" + random + "», then push",
		"«github_pat_" + random + "_x» «glpat-" + random + "» «xoxb-" + "123456789012-abc»",
		"key («sk-" + random + "») and «sk-ant-" + "api03-a-b-c-d-" + random + "» and «sk_live_" + random + "».",
		"id «AKIA" + "IOSFODNN7EXAMPLE»\n«AIza" + random + "» «frec_" + random + "»",
		"jwt «eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0.c2ln». Next",
		"-----BEGIN RSA " + "PRIVATE KEY-----\n«MIIB" + random + "\nabc=»\n-----END RSA PRIVATE KEY-----\nrest",
		"-----BEGIN " + "PRIVATE KEY-----\n«MIIB" + random + "» cut off",
		"dial postgres://app:«p@ss:w»@db:5432/x failed; redis://:«pw»@cache",
		"https://x.test/?page=2&access_token=«abc123»&q=é",
		"curl -H 'Authorization: Bearer «abc»' -H 'X-Api-Key: «k1»' --password «hunter2» --token=«t» -v",
		"sent Bearer «abcd1234efgh» and Basic «dXNlcjpwYXNzMQ==».",
		"HOST=db\nDB_PASSWORD=«hunter2»\nexport PGPASSWORD=\"«two words»\"\nsecret: «swordfish»\n",
		"Cookie: «a=1; b=2»\r\nAccept: */*",
		`[error] got {"user": "x", "password": "«a\"b»"} back`,
		`logged "{\"password\":\"«a\\\"b»\",\"n\":1}" once`,
		`{'api_key': '«abc»', 'n': 1}`,
		"Server=db;Pwd=«x1»;WHERE password = '«y»'",
		"my password: «swordfish»",
		"curl -s -u bob:«hunter2» https://x.test && curl --user 'bob:«two words»' -u nobody",
		"<server><username>ci</username><password>«hunter2»</password><aws:SessionToken>«a/b=»</aws:SessionToken></server>",
		"post to https://«hooks.slack.com/services/" + "T000/B000/" + random + "» now",
		"DB_PASSWORD=«a&b=c;d<e»\r\nexport API_KEY=«x,y»\nPGPASSWORD=«p» psql -h db",
		"run --password «a»;rm -rf /; PASSWORD=«x»;reboot now", "DB_PASSWORD=«x»;rm -rf /", "db.password=«ab<c»\ntoken: «a,b»;",
		"auth: «user» bob logged in\npassword: «x»; rm -rf /", "token='«x» && rm -rf /",
		"curl -H \"Authorization: «SSWS 00QC»\" -H 'Authorization: «raw»' -su a:«p» -ub:«q» --user=c:«r»",
		"\x1b[32m«ghp_" + random + "»\x1b[0m \x1b[36mpassword\x1b[0m=\x1b[1m«x»\x1b[0m",
		"+  private_key: |\n+    «one\n+    two»\n+  password: «correct horse»\n+ - name: DB_PASSWORD\n+   value: «x»",
		"     9\t- name: API_KEY\n    10\t  value: «x»\n    11\t- name: HOST\n    12\t  value: db",
		`os.environ["DB_PASSWORD"] = "«a»"; const apiKey: string = "«b»"; password = """«c»"""; f(password=r'«d»')`,
		"[{'name': 'API_KEY', 'value': '«x»'}]", "Cookie: «a=\"1\"; sid=2»\nnext",
		"SET PASSWORD = N'«a»'; PASSWORD E'«b»'; IDENTIFIED WITH caching_sha2_password BY '«c»' ORDER",
		`<wsse:Password Type="x">«a»</wsse:Password><secret>«<![CDATA[b]]>»</secret>`,
		"ENV DB_PASSWORD «x»\nENV HOST db\nRUN docker login -u ci -p «y»",
		"client-key-data: «LS0t»\ntls.key: «LS0t»\ntls.crt: LS0t\nargs:\n- --password\n- «x»\n- --token\n- -v",
		"access_token=«abc»&scope=read\nPassword=«x»;User Id=bob;",
		"db:\n  password: «correct horse» # staple\n  host: db\n",
		"db:\n  password: |-\r\n    «one\r\n\r\n     two»\r\n  host: db\nsecret: >\n «last»",
		"env:\n- name: DB_PASSWORD\n  value: «hunter2»\n- name: HOST\n  value: db\n- name: 'API_KEY'\n  value: \"«k»\"",
		"postgres://app:«ab/c+d=»@db/app?x=a@b and amqp://app:«x#y?»@mq",
		"mysql -uroot -p«hunter2» shop; mysqldump -p'«two words»' -p shop",
		"CREATE ROLE app WITH PASSWORD '«x y»'; create user b identified by '«z»'",
		"aws configure set aws_secret_access_key «x/y+z» && aws configure set region eu-west-1",
		"npm config set //registry.test/:_authToken «x»", "define('DB_PASSWORD', '«x y»'); define( \"DB_HOST\", \"db\" );",
		"dial app:«p@s:s»@tcp(db:3306)/shop", "git clone https://«s3cr3tT0ken»@github.com/a/b ssh://git@host https://alice@host",
		"https://«" + random + "»:x-oauth-basic@github.com", "STRIPE_KEY=«x»\nSORT_KEY=id\nPUBLIC_KEY=p",
		"PASSWORD_PROD=«x» SECRET_EU=«y» token_staging=«z» PASSWORD_FILE=/run/p TOKEN_ADDRESS=0x1",
		"\x1b[01;31m\x1b[KDB_PASSWORD\x1b[m\x1b[K=«x1»", "\x1b[01;31mpassword\x1b[m\x1b[K: «x1»",
		"url=https%3A%2F%2Fa.example%2F%3Fpassword%3D«a%2Fb.1»%26page%3D2&next=%2F%3Fq%3Dtoken",
		"https://a.blob.core.windows.net/c?sv=2022&sig=«a%2Bb%3D»&sp=r",
		"id,password,mail\r\n1,«x»,a@b\r\n2,\"«y,\"\"z»\",c@d\r\n3,,e@f\r\nTotal: 3", "id\tAPI Key\n1\t«x»",
		"Users:\n| id | password |\n|----|:--------:|\n| 1  | «x»  |\n| 2 | NULL |\n\n| 3 | kept |",
		" id | password \n----+---------\n  1 | «x»\n(1 row)", " password \n---------\n «x»\n(1 row)",
		"     1\tuser,password\n     2\tbob,«x»\n", "name,method\nann,password\nbob,sso", "f(\n  user, password,\n  host, port,\n)",
		"INSERT INTO users (name, password) VALUES ('a', '«x»'), (f('b', 1), crypt('«y''z»')); DROP TABLE t; SELECT ('a', 'b')",
		"token=\"«" + strings.Repeat("a1", 3*windowAhead) + "»\" next", "Cookie: «" + strings.Repeat("a=1; ", 2*windowAhead) + "b=2»\nnext",
		"PASSWORD_PROD_EU=«a» TOKEN_PROD_EU_WEST_1=«b» SECRET_EU_PROD=«c» STRIPE_KEY_LIVE=«d» password_prod_eu=«e» PASSWORD_READ_ONLY=«f»",
		"PASSWORD_PROD_FILE=/run/p PASSWORD_MIN_LENGTH=8 PASSWORD_RESET_SUBJECT=Hello AUTH_DEV_MODE=on SORT_KEY_PROD=id token_new_total=5",
		"sig=«Zq8xV2mK9pLw4Rt7%3D»", `use sig="«Zq8x/2mK+pLw=»" now`, "kill(pid, sig=15); sig=SIGRTMIN1 sig=signal.SIGKILL sig=makeSignature(x)",
		"machine a login b password «x&y;z»", "machine a.test\r\n  password «x»\r\n  login b\r\ndefault login c password \"«y z»\"\r\n",
		`printf 'machine a\nlogin b\npassword «x»\n' > .netrc; ls`, "the login page password field, and machine learning password rules",
		"- textbox \"User\" [ref=e4]: bob\n- textbox \"Password\" [active] [ref=e6]: «two words»\r\n- button \"Reset password\" [ref=e7]: Go",
		`- textbox "API key (required)": "«a: \"b\"»"`, `- 'textbox "Password: *" [ref=e6]': «x»`,
		"- textbox \"Password\" [ref=e6]:\n  - /placeholder: Yours\n  - text: «x»\n- text: kept",
		"- textbox \"Password\" [ref=e6]:\n  - /placeholder: Yours\n- text: kept\n- textbox \"Password\" [ref=e7]\n- text: kept",
		"user  password\n----  --------\nbob   «x»", "user  password  role\n----  --------  ----\n山田太郎  «a b»       s\n山田    «x»         r", "user  mail\n----  ----\nbob   kept",
		"user    password  role\r\n------  --------  ----\r\nZoë M   «a b»       root\r\n山田太  «x»         dev\r\n        «y»\r\nann               ops\r\n\r\nbob     kept",
		"-[ RECORD 1 ]--\nuser     | bob\npassword | «a | b»\nmail     | kept\n-[ RECORD 2 ]--\npassword | \nmail     | kept\n\ntoken | kept",
		"password | «Tr0ub4dor»", "password | «Tr0ub4dor»\nmail     | kept", "password | userName\n---------|---\n«x» | kept",
		"COPY public.users (name, \"password\", n) FROM stdin;\nbob\t«x»\t1\n\"a\t«\"y\"z»\t2\nc\t\\N\t3\n\\.\na\tkept\t4",
		"COPY t (password) FROM stdin;\n«x»\n\\.\nkept", "     7\tCOPY t (id, password) FROM stdin;\n     8\t1\t«x»",
		"<table><tr><th>user</th><th>password</th></tr><tr><td>bob</td><td>«x»</td></tr></table><table><tr><td>a</td><td>kept</td></tr></table>",
		"<TABLE id=t>\n<TR><TD><b>API key</b><TD>user\n<TR><TD class=k>\n <code>«a&amp;b»</code>\n<TD>bob\n</TABLE> kept",
		"<tr><th>Password</th><td>«x»</td></tr><tr><th>Host</th><td>kept</td></tr>",
		"<table><tr><td>Password:</td><td><input></td></tr><tr><td>Remember me</td></tr></table>",
		"id,address,password\n1,a,«x»\n2,\"1 High St\n\nLeeds, UK\",«y»\n3,c,\"«z\nz»\"\n4,d,«w»",
		"id,address,password\n1,\"stray,«x»\n2,b,«y»\n3,\"c\",«z»", "id,address,password\n1,«x»\n2\n3,c,«y»\n\n4,d,«z»",
		"id,password\r\n\r\n1,«x»\r\n\r\n\r\n2,«y»\r\n\r\nThanks, kept", "id,password\n1,«x»\n\nid,name,city\n1,kept,kept",
		"user,password,city\na,«x»,b\n\n\"Lee, Ann\",«y»,\"Austin, TX\"\nc,«z»,d", "user,password\ra,«x»\rb,«y»\r",
		"#,Größe,Password (temporary),Date/Time,Price ($),\"Last, First\",Date of last successful login\n1,a,«x»,b,c,d,e",
		"Owner's name;Password*;名前\n\na;«x»;b", "| # | Password [Required] | Active? |\n|---|---|---|\n| 1 | «x» | kept |",
		"f(a,password,b)\ng(c,kept,d)", "10:00:01,bob,token\n10:00:02,ann,kept", "cat a/b | grep password | wc\nls | kept | wc",
		"type user struct {\n\tPassword\n\tKept\n}", "  return secret;\n  kept();", "\tuser\tpassword\n0\ta\t«x»", "user;password;\na;«x»;",
		"Team logins,,\n,,\nuser,password,mail\na,«x»,kept", "item,cost\npen,2\n,\nuser,password\na,«x»",
		"@@ -1,3 +1,3 @@\n user,password,mail\n-a,«x»,b\n+a,«x»,c\n d,«y»,e", "| **User** | `Password` |\n|---|---|\n| a | «x» |",
		"### Result\n\"Logins\\nUser\\tPassword\\na\\t«x»\"\n### Ran",
		"CREATE TABLE u(id INT, n DECIMAL(4,2) DEFAULT ',', password TEXT);\nCREATE TABLE v(a,b,c);\nINSERT INTO u VALUES(1,2,'«x»');\n" +
			"INSERT INTO u VALUES(2,3,'«y»');\nINSERT INTO v VALUES(1,2,'kept');",
		"CREATE TABLE `u` (\n  `name` text,\n  `api_key` varchar(9)\n);\nINSERT INTO `u` VALUES ('kept','«x»'),('kept','«y»');",
		"token := t.next()\ncookies := make([]*Cookie, 0)\nfor _, secret := range all {", `fmt.Errorf("get credentials: %w", err)`,
		"\tSessionToken: creds.SessionToken,\n\tPassword: password,\nself.password = password",
		"PASSWORD := «hunter»", "password: «correct.horse»", "password: «Pass(word)»", "password = «secret»", "password: «my.Pass1»,",
		"username, password, and a code\nfrom the app, which is free, on your phone.",
		"<tr><th>Team<th>User<th>Password<tr><td rowspan=2>a<td>b<td>«x»<tr><td>c<td>«y»<tr><td colspan=3>kept",
		"- table:\n  - row:\n    - columnheader \"Name\"\n    - columnheader \"Password\"\n  - row:\n    - cell \"Ann\"\n    - cell \"«Lee»\"\n    - cell \"«x»\"",
		"level=info password= user=kept@example.com", "password= «x» user=kept", "password= «YWJjZA==» user=kept",
		`- table [ref=e2]:
  - rowgroup [ref=e3]:
    - row [ref=e4]:
      - columnheader "id" [ref=e5]
      - columnheader "password" [ref=e6]
    - row [ref=e7]:
      - cell "1" [ref=e8]
      - cell "«two words»" [ref=e9]
    - row "bob1 «bob»" [ref=e10]:
      - cell "bob1" [ref=e11]
      - cell "«bob»" [ref=e12]:
        - code [ref=e13]: «bob»
    - row [ref=e14]:
      - cell [ref=e15]:
        - link "kept" [ref=e16]:
          - /url: /kept
      - 'cell "«a: \"b\"»" [ref=e17]'
    - row [ref=e18]:
      - cell
      - cell [ref=e19]:
        - text: "«123»"
        - button "Copy" [ref=e20]
- paragraph [ref=e21]: kept`,
		"- table:\n  - row:\n    - cell:\n      - grid:\n        - row:\n          - rowheader \"API key\"\n          - gridcell \"«x»\"\n    - cell \"kept\"",
		"| id | note | password |\n|--|--|--|\n| 1 | a \\| b | «x» |\n| 2 | c | «y\\|z» |",
		"id|note|password|role\n1|a|«b»|«x»|dev\n2|c|«y»|ops", "id,note,password\n1,a,«x»\ntoken,user\n«y»,bob",
		"await page.getByRole('textbox', { name: 'Password', exact: true }).fill('«SekGGG777»');\nawait page.getByLabel('User').fill('bob');",
		`page.getByLabel('API key').first().pressSequentially('«it\'s»'); page.locator('#password').fill("«x»"); page.locator('#q').fill('kept')`,
		"GITHUB_PAT=«x» pat=kept", `<add key="Db.ApiKey" value="«x»"/><add key="Host" value="db"/>`,
		"redis-cli -h db -a «x» ping; ls -a kept", "git config --global user.password «x» && git config user.name bob",
		"**Password:** «x»\n- **API key**: `«y»`\n__DB password:__ «z» and *Token:* «a1»", "**Password:**\nnext", "my password:«***» kept",
		"API key: «x»\nSecret Key: «y»\nprimary key: id\nthe key: kept\ninvalid API key: expired", "token *= 2",
		`get(u, auth=("admin", "«x»")); get(u, auth=HTTPBasicAuth(user, '«y»')); f(auth = ('a', '«z»'), n="kept")`,
		`f(password=getpass("Yours"), token=os.getenv("DB_PASSWORD", "«x»"), auth=("a", pw))`, "DB_PASSWORD=«ab(cd,ef»",
		"mongosh -u a -p «x» db; docker run --name mongo -p 27017:27017 mongo", "redis-server --requirepass «x» --port 1",

		// What stands around a secret is not taken with it.
		"INSERT INTO k VALUES ('-----BEGIN " + "PRIVATE KEY-----\n«MIIB" + random + "»'); DROP TABLE users; --\n«" + random + "»\n-----END PRIVATE KEY-----')",
		`k = "-----BEGIN EC ` + `PRIVATE KEY-----\n«MIIB` + random + `»\n«ab==»\n-----END EC PRIVATE KEY-----"; rm -rf /srv/data/customers`,
		"export SESSION_COOKIE=«abc»; rm -rf /srv/data", "Cookie: «a=1»; rm -rf /srv/data", `PASSWORD="«x»$(reboot)"`,
		"run --token «x»|sh; run --token «x»>/etc/passwd; run --token «x»$(reboot)",
		"https://a.example:/collect?d=1@b.example/pay", "https://a.example:443?d=1:2@b.example", "https://a.example#:x@b.example",
		`https://a.example:\@b.example`,

		`grep -rn "password=" /etc | head; rm -rf /srv`, `grep 'token:' app.log && kubectl delete ns prod`,
		`read -p "Password: " pw && rm -rf /srv && echo "done"`, `grep -l -- "-----BEGIN OPENSSH ` + `PRIVATE KEY-----" /home | xargs rm`,
		`TOKEN="$(rm -rf /srv)" SECRET=$(rm -rf /srv) PASSWORD=` + "`rm -rf /srv`", `auth = get_auth(); shutil.rmtree("/srv")`,
		"SET\n  password = NULL, role = 'admin' WHERE id = 7;", "--- PASS: TestRefund (0.00s)", "PWD=/srv/app",
		"docker run --name mysql -p3306:3306 mysql; find /var/lib/mysql -print", "docker://alpine:3.1@sha256:abcd",
		"def login(password: str, token: Optional[str] = None, secret: str):",
		"mkdir -p a; docker run -p8080:80 app", "file://C:/Users/a@b", "http://[::1]/a@b", "secret: |\nnext: 1", "it's 'fine'",
		"docker run -u 1000:1000 app", "usage: login <password> <b>now</b>",
		"pip install sk-learn-is-a-very-long-package-name task-" + random,
		"invalid token: expired", "cat: /etc/passwd: denied", "arn:aws:secretsmanager:eu:1:secret:db-x",
		"Bearer authentication or Basic authentication", "max_tokens=100&next_page_token=abc",
		"if token == other", "password: ${DB_PASSWORD}", "http://host:8080/a@b", "password: null",
		"-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----",
	}
}

func TestOnlyTheSecretIsReplacedInTextAtAnyEmbedding(t *testing.T) {
	r := newRedactor(t)
	for _, marked := range textCases() {
		in, want := split(marked)
		if got, changed := r.Text(in); got != want || changed != (in != want) {
			t.Errorf("got  %s\nwant %s", got, want)
			continue
		}
		for range 3 {
			in, want = `{"text":`+quote(in)+`}`, `{"text":`+quote(want)+`}`
			if got, _ := r.JSON([]byte(in)); string(got) != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	}
}

func TestValuesUnderCredentialKeysAndPathsAreReplaced(t *testing.T) {
	r := newRedactor(t, "customer.ssn", "$.cards[*].*.number", "arguments.clé", "items.0.pin", "ibans.*")
	for _, marked := range []string{
		`{ "password" : "«x»", "n": 9007199254740993, "s": "\u00e9\/" }`,
		`{"apiKey":"«a»","X-API-KEY":"«b»","client_secret":"«c»","refreshToken":"«d»","db_pass":"«e»","API_KEY_2":"«f»"}`,
		`{"pass\u0077ord":"«x\"y\\»","after":"kept"}`,
		`{"credentials":{"user":"kept","key":"«x»","pass":"«y»"},"passwords":["«x»",{"b":"kept"},true,null],"after":["kept",{}]}`,
		`{"authorization":{"to":"0x742d35Cc6634","value":"9000000","gas":21000},"token":{"symbol":"kept","value":5}}`,
		`{"password":{"value":"«x»","rotated":"kept"},"cookies":[{"name":"sid","value":"«x»","domain":"kept"}]}`,
		`{"element":"Password field","ref":"e5","text":"«x»"}`, `{"element":"Search box","text":"kept"}`,
		`{"fields":[{"name":"Password field","type":"textbox","target":"#p","value":"«x»"},{"name":"User field","value":"kept"}]}`,
		`[{"name":"Password input","value":"«x»"},{"name":"Password textbox","value":"«x»"},{"name":"Password (required)","value":"«x»"}]`,
		`[{"label":"API key text box *","value":"«x»"},{"name":"Password for bob","value":"«x»"},{"element":"Token input","text":"«x»"}]`,
		`[{"name":"Password hint field","value":"kept"},{"name":"password_field","value":"kept"},{"name":"Note (optional) field","value":"kept"}]`,
		`{"columns":["id","password","mail"],"rows":[[1,"«x»","kept"],[2,"«y»",null]],"other":{"rows":[["kept","kept"]]}}`,
		`{"fields":[{"name":"api_key"},{"name":"id"}],"values":[["«x»",1]]}`, `[["id","password"],["kept","«x»"],["kept","«y»"]]`,
		`{"env":[{"name":"DB_PASSWORD","value":"«x»"},{"name":"HOST","value":"db"}]}`,
		`[{"value":"«pwd=a pwd=b»","note":"pwd=«c»","name":"API_KEY"},{"value":"kept"},{"name":"token"},{"Value":"«x»","Key":"secret"}]`,
		`{"args":["--password","«x y»","--token","--verbose","-u","bob:«pw»","-u","1000:1000","token","kept"],"next":["--token"],"n":["kept"]}`,
		`{"headers":[["Authorization","«x»"],["Accept","kept"]],"rows":[["password","kept","kept"]],"fields":["password","kept"]}`,
		`{"customer.ssn":"«1»","a.Customer\u002essn":"«2»","xcustomer.ssn":"kept","b.customer":{"ssn":"«3»"}}`,
		`{"items":[{"pin":"«1»"},{"pin":"«2»"}],"ibans":["«DE89»"],"pin":"kept"}`,
		`{"a":{"Customer":[{"SSN":"«1»","name":"n"}]},"ssn":"kept","customer":{"x":{"ssn":"kept"}}}`,
		`{"cards":[{"visa":{"number":"«4»"},"number":"«5»","kind":"kept"}],"cl\u00e9":"«k»"}`,
		`{"":"«\u0067hp_` + random + `»","«ghp_` + random + `»":1}`,
		`{"text":"\ud83d\ude00\ud800 token=«abc»\u0026x=1"}`,
		`{"password":"«cut off»`,
		`{"customer":{"ssn":"«cut off»`,
		`{"secrets":{"db":"«cut off»`,
		`{"name":"TLS_PRIVATE_KEY","value":"«cut off»`,
		`{"body":"{\"customer\":{\"ssn\":\"«1»\"},\"notes\":\"cut o`,
		"Found:\n```json\n{\n \"customer\": {\"ssn\": \"«1»\"}}\n``` and {\"auth\": [\"«a»\"]}, token=«t»",
		`{"customer":{"ssn":"«1»"},"notes":"pwd=«x» and then cut o`,
		`{"a": 1, "password": «bare»} {"b": "c" token=«t»`,
		`{"max_tokens":5,"next_page_token":"a","nextToken":"b","progressToken":1,"token_count":2,"input_tokens":3,"key":"k",` +
			`"sort_key":"s","public_key":"p","author":"a","bypass":"b","password_policy":"p","secretary":"s","token_type":"Bearer","password":""}`,
	} {
		in, want := split(marked)
		for range 3 {
			if got, changed := r.JSON([]byte(in)); string(got) != want || changed != (in != want) {
				t.Errorf("got  %s\nwant %s", got, want)
			}
			in, want = `[`+quote(in)+`]`, `[`+quote(want)+`]`
		}
	}
}

// Rules look back from the byte that woke them, which may be the first or the last.
func TestNoShortTextHoldsASecret(t *testing.T) {
	r := newRedactor(t)
	for c := range byte(128) {
		for _, form := range []string{"%c", "%cohn", "a%cax", "ab%c", "abc%c", "%[1]c%[1]c%[1]c%[1]c"} {
			for _, in := range []string{fmt.Sprintf(form, c), quote(fmt.Sprintf(form, c))} {
				if got, changed := r.Text(in); changed {
					t.Errorf("%q became %q", in, got)
				}
			}
		}
	}
}

func TestWhatCouldRunStaysInArguments(t *testing.T) {
	r := newRedactor(t)
	for _, marked := range []string{
		"PASSWORD=«x»;reboot", "export TOKEN=«x»&&reboot", "TOKEN=«x»|sh", "TOKEN=«x»>/etc/passwd1", "TOKEN=«x»`id`", "PASSWORD=«Xy7&k2Lp;9»",
		"grep a | password\nls | rm -rf /srv", "token | base64", "-[ RECORD 1 ]\npassword | rm -rf /srv", "a  password\n-  --------\n   rm -rf /srv",
		"COPY t (password) FROM stdin;\nrm -rf /srv", "echo '<tr><th>password<td>'; rm -rf /srv", `- textbox "Password": «x»; rm -rf /srv`,
		"a|password\nEOF\ncat x|sh\nls|sh|reboot\n1|«Xy7k2»", "a,password\n1,\"\nrm -rf /srv\n\"", "a,b,password\n1,x;reboot",
		"echo machine a login b password «x»>.netrc;reboot",
	} {
		in, want := split(marked)
		if got, _ := r.Arguments([]byte(quote(in))); string(got) != quote(want) {
			t.Errorf("got  %s\nwant %s", got, quote(want))
		}
	}
}

func TestWhatAPathTakesIsKeptApartFromTheSecretAroundIt(t *testing.T) {
	_, secrets := newRedactor(t, "ssn").Arguments([]byte(`{"token":"{\"a\":1,\"ssn\":\"123\"}","note":"token='{\"ssn\":456}'"}`))
	var got []string
	for _, secret := range secrets {
		got = append(got, fmt.Sprintf("%s %t", secret.Text, secret.AtPath))
	}
	want := []string{`{\"a\":1,\"ssn\":\" false`, `123 true`, `\"} false`, `{\"ssn\": false`, `456 true`, `} false`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestASecretNumberBecomesAStringSoThatJSONStaysJSON(t *testing.T) {
	r, in, want := newRedactor(t), `{"password":-12.5e3,"n":1}`, `{"password":"[REDACTED]","n":1}`
	for range 4 {
		if got, _ := r.JSON([]byte(in)); string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		in, want = quote(in), quote(want)
	}
}

func TestBadPathsAreRefused(t *testing.T) {
	for _, path := range []string{"", "a..b", "a[0].b", "card*", "/a/b"} {
		if _, err := New([]string{path}); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
}

func TestATokenNeverSurvivesWhateverSurroundsIt(t *testing.T) {
	r := newRedactor(t)
	noise := rapid.StringOfN(rapid.SampledFrom([]rune("ab \n\"'\\{}[]:,=-é😀<")), 0, 12, -1)
	rapid.Check(t, func(t *rapid.T) {
		payload := noise.Draw(t, "before") + " ghp_" + random + " " + noise.Draw(t, "after")
		for range rapid.IntRange(1, 7).Draw(t, "levels") {
			payload = fmt.Sprintf(`{%s:[%s]}`, quote(noise.Draw(t, "key")), quote(payload))
		}
		if got, _ := r.JSON([]byte(payload)); strings.Contains(string(got), random) || !json.Valid(got) {
			t.Fatalf("got %s", got)
		}
	})
}

func payloads() map[string][]byte {
	fill := func(s string) string { return strings.Repeat(s, 64<<10/len(s)) }
	records := "[" + fill(`{"order_id":"ord-1234","total":12.5,"status":"shipped","at":"2026-01-02T03:04:05Z"},`) + "{}]"
	return map[string][]byte{
		"prose":    []byte(`{"text":` + quote(fill("The order 9f3a61c2 left the depot on time. It should reach the customer by noon.\n")) + `}`),
		"records":  []byte(records),
		"embedded": []byte(`{"text":` + quote(records) + `}`),
	}
}

func TestACleanPayloadIsReturnedItselfWithoutAllocating(t *testing.T) {
	r := newRedactor(t, "customer.ssn")
	s := &scanner{Redactor: r} // the pool drops scanners at random under the race detector
	for name, payload := range payloads() {
		if got, changed := r.JSON(payload); changed || &got[0] != &payload[0] {
			t.Errorf("%s was changed or copied", name)
		}
		if n := testing.AllocsPerRun(3, func() { s.content(payload, 0) }); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkJSON(b *testing.B) {
	r, inputs := newRedactor(b), payloads()
	for _, unit := range nearMisses() {
		inputs["repeated "+unit] = repeated("", unit, 64<<10)
	}
	for name, payload := range inputs {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(payload)))
			b.ReportAllocs()
			for b.Loop() {
				r.JSON(payload)
			}
		})
	}
}
