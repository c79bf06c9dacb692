"""Templates, and what Ibis 3.3 makes of them. A contract test holds these to the real package."""

VARIABLES = {
    "name": "o'neil <b> mcCoy",
    "none": None,
    "n": 3,
    "xs": ["a", "b", "c"],
    "nothing": [],
    "row": {"k": 1, "s": "é", "_id": 7, "0": "zero"},
    "edges": [{"s": "x", "o": ["p", "q"]}, {"s": "y", "o": []}],
    "sneaky": "{{ n }}",
}
CASES = [
    ("---\n {{name}}\r\n{# {{ n }} #}{ } %}\n", "---\n o'neil <b> mcCoy\r\n{ } %}\n"),
    ("[{{ absent }}{{ absent.deep }}{{ xs.9 }}] {{ none }} {{ sneaky }}", "[] None {{ n }}"),
    ("{{ xs }} {{ edges.1 }}", "['a', 'b', 'c'] {'s': 'y', 'o': []}"),
    ("{{ xs.0 }}{{ name.0 }}{{ row._id }}{{ row.0 }}", "ao7zero"),
    ("{$ name $}", "o&#x27;neil &lt;b&gt; mcCoy"),
    ("{{ absent || none or 'x || y' }} {{ absent || 0 }}", "x || y 0"),
    ("{{ n ?? 'yes' :: 'no' }} {{ nothing ?? 'yes' :: xs|len }}", "yes 3"),
    ("{{ none|default('d') }} {{ none|if_undefined('d') }}", "d None"),
    ("{{ xs|join(', ')|upper }} {{ xs|slice(1)|first }} {{ xs|index(-1) }}", "A, B, C b c"),
    ("{{ name|title }}", "O'neil <B> McCoy"),
    ("{{ name|truncatewords(1) }} {{ name|truncatechars(10) }}", "o'neil [...] o'neil..."),
    ("{{ name.split(' ')|last }} {{ name.replace('<b>', '') }}", "mcCoy o'neil  mcCoy"),
    ("{% for x in xs %}{{ loop.index }}{{ loop.count }}{{ x }}{% endfor %}", "01a12b23c"),
    ("{% for x in xs|reversed %}{{ x }}{% if not loop.is_last %},{% endif %}{% endfor %}", "c,b,a"),
    (
        "{% for x in absent %}x{% empty %}0{% endfor %}{% for x in n %}x{% empty %}1{% endfor %}",
        "01",
    ),
    ("{% for k, v in row.items() %}{{ k }}={{ v }};{% endfor %}", "k=1;s=é;_id=7;0=zero;"),
    (
        "{% for e in edges %}{% for o in e.o %}"
        "{{ loop.parent.count }}{{ o }}{% endfor %}{% endfor %}",
        "1p1q",
    ),
    ("{% for n in range(2) %}{{ n }}{% endfor %}{{ n }}", "013"),
    ("{% if n > 3 %}a{% elif n >= 3 and 'b' in xs %}b{% else %}c{% endif %}", "b"),
    ("{% if none || n|even && xs %}a{% elif not 'z' not in xs %}b{% else %}c{% endif %}", "c"),
    ("{% if absent == absent %}a{% endif %}{% if absent != '' %}b{% endif %}", "b"),
    ("{% if is_defined('row.k') and not absent|is_defined %}yes{% endif %}", "yes"),
    ("{% with a = xs.1 & b = a|upper %}{{ a }}{{ b }}{% endwith %}{{ a }}", "bB"),
    ("<{% trim %}\n  {{ n|wrap('i') }} \n{% endtrim %}>", "<<i>3</i>>"),
]
