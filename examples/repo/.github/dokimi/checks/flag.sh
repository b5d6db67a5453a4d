grep -qx default=off "config/flags/$1.flag"
