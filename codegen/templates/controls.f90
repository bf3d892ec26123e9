{%- if !measures %}
  ! The library has no probes, so the following do nothing.
{% endif %}
{%- for (name, about) in [("enable", "Switches measurement on or off."), ("set_timeline", "Starts or stops the timeline.")] %}
  ! {{ about }}
  subroutine {{ prefix }}_{{ name }}(on)
    logical, intent(in) :: on
{%- if measures %}
    interface
      subroutine {{ name }}_in_c(on) &
          bind(c, name='{{ self.control(name) }}')
        import
        integer(c_int), value :: on
      end subroutine
    end interface
    call {{ name }}_in_c(merge(1_c_int, 0_c_int, on))
{%- else %}
    if (on) return
{%- endif %}
  end subroutine
{% endfor %}
  ! Discards the figures so far.
  subroutine {{ prefix }}_reset()
{%- if measures %}
    interface
      subroutine reset_in_c() &
          bind(c, name='{{ self.control("reset") }}')
      end subroutine
    end interface
    call reset_in_c()
{%- endif %}
  end subroutine

  ! Brings the reports up to date. Returns 0, or -1 if one could not be written.
  integer function {{ prefix }}_flush() result(status)
{%- if measures %}
    interface
      integer(c_int) function flush_in_c() &
          bind(c, name='{{ self.control("flush") }}')
        import
      end function
    end interface
    status = flush_in_c()
{%- else %}
    status = 0
{%- endif %}
  end function

  ! Sends later figures to another folder. Returns 0 or -1.
  integer function {{ prefix }}_set_report_dir(dir) result(status)
    character(len=*), intent(in) :: dir
{%- if measures %}
    interface
      integer(c_int) function set_in_c(dir) &
          bind(c, name='{{ self.control("set_report_dir") }}')
        import
        character(kind=c_char), intent(in) :: dir(*)
      end function
    end interface
    status = set_in_c(trim(dir) // c_null_char)
{%- else %}
    status = merge(0, -1, dir /= '')
{%- endif %}
  end function

  ! Moves the figures so far to a report of their own. Returns 0 or -1.
  integer function {{ prefix }}_save(dir, label) result(status)
    character(len=*), intent(in), optional :: dir, label
{%- if measures %}
    interface
      integer(c_int) function save_in_c(dir, label) &
          bind(c, name='{{ self.control("save") }}')
        import
        type(c_ptr), value :: dir, label
      end function
    end interface
    character(kind=c_char), allocatable, target :: own_dir(:), own_label(:)
    type(c_ptr) :: given(2)
    given = c_null_ptr
    if (present(dir)) allocate (own_dir(len_trim(dir) + 1), source=transfer(trim(dir) // c_null_char, [' ']))
    if (present(dir)) given(1) = c_loc(own_dir)
    if (present(label)) allocate (own_label(len_trim(label) + 1), source=transfer(trim(label) // c_null_char, [' ']))
    if (present(label)) given(2) = c_loc(own_label)
    status = save_in_c(given(1), given(2))
{%- else %}
    status = 0
    if (present(dir) .or. present(label)) return
{%- endif %}
  end function

  ! Gives the figures of each site that has run.
  subroutine {{ prefix }}_read(figures)
    type({{ prefix }}_figures), allocatable, intent(out) :: figures(:)
{%- if measures %}
    type, bind(c) :: entry_in_c
      type(c_ptr) :: library, provider, kind, name
      integer(c_int64_t) :: site, count, sampled, total_ns, min_ns, max_ns, median_ns, p99_ns, self_ns
    end type
    interface
      integer(c_size_t) function read_in_c(entries, capacity) &
          bind(c, name='{{ self.control("read") }}')
        import
        type(entry_in_c) :: entries(*)
        integer(c_size_t), value :: capacity
      end function
    end interface
    type(entry_in_c), allocatable :: entries(:)
    type(entry_in_c) :: none(1)
    integer(c_size_t) :: room, at
    room = read_in_c(none, 0_c_size_t)
    allocate (entries(room))
    room = min(room, read_in_c(entries, room))
    allocate (figures(room))
    do at = 1, room
      associate (own => entries(at), copy => figures(at))
{%- for text in ["provider", "kind", "name"] %}
        copy%{{ text }} = text_at(own%{{ text }})
{%- endfor %}
{%- for number in ["site", "count", "sampled", "total_ns", "min_ns", "max_ns", "median_ns", "p99_ns", "self_ns"] %}
        copy%{{ number }} = own%{{ number }}
{%- endfor %}
      end associate
    end do
{%- else %}
    allocate (figures(0))
{%- endif %}
  end subroutine
