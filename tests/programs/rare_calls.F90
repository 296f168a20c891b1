! Some cases of rare_calls.c, in Fortran. BINDING is 77 or 8, and MPI_5 adds its calls. Usage: rare_calls CASE
#include "ready.inc"

program rare_calls
#include "binding.inc"
    character(32) :: name
    integer :: rank, word, total, error
    integer, save :: large(2097152), buffer(2200000)
    HANDLE(MPI_Group) :: group
    HANDLE(MPI_Comm) :: made
    HANDLE(MPI_Request) :: request
    HANDLE(MPI_Session) :: session
    HANDLE(MPI_File) :: file
    logical :: found = .false.

    call get_command_argument(1, name)
    if (name == 'session_tags') then
        call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, error)
        call MPI_Group_from_session_pset(session, 'mpi://WORLD', group, error)
        call MPI_Group_rank(group, rank, error)
        call say_ready(rank)
        call MPI_Comm_create_from_group(group, merge('app.a', 'app.b', rank == 0), MPI_INFO_NULL, &
                                        MPI_ERRORS_ARE_FATAL, made, error)
    end if
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    select case (name)
    case ('group_missing')
        call MPI_Comm_group(MPI_COMM_WORLD, group, error)
        call say_ready(rank)
        if (rank /= 0) call MPI_Comm_create_group(MPI_COMM_WORLD, group, 6, made, error)
        call MPI_Barrier(MPI_COMM_WORLD, error)
    case ('persistent_missing')
        call MPI_Allreduce_init(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request, error)
        if (rank == 1) call say_ready(rank)
        if (rank == 1) call MPI_Finalize(error)
        call MPI_Start(request, error)
    case ('partition')
        if (rank == 2) call wait_for_rank_0()
        if (rank == 0) then
            call MPI_Psend_init(large, 4, 10_MPI_COUNT_KIND, MPI_INTEGER, 1, 4, MPI_COMM_WORLD, MPI_INFO_NULL, &
                                request, error)
        else
            call MPI_Precv_init(large, 4, 10_MPI_COUNT_KIND, MPI_INTEGER, 0, 4, MPI_COMM_WORLD, MPI_INFO_NULL, &
                                request, error)
        end if
        call MPI_Start(request, error)
        if (rank == 0) call MPI_Pready_range(0, 1, request, error)
        if (rank == 0) call MPI_Pready(3, request, error)
    case ('detach')
#if BINDING == 77
        if (rank /= 0) call wait_for_rank_0()
        call MPI_Buffer_attach(buffer, 4 * size(buffer), error)
        call MPI_Bsend(large, size(large), MPI_INTEGER, 2, 3, MPI_COMM_WORLD, error)
        call say_ready(rank)
        call MPI_Buffer_detach(buffer, total, error)
#endif
    case ('split_write')
        call MPI_File_open(MPI_COMM_WORLD, 'split', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, error)
        if (rank == 1) call wait_for_rank_0()
        call say_ready(rank)
        call MPI_File_write_all_begin(file, rank, 1, MPI_INTEGER, error)
        call MPI_File_write_all_end(file, rank, MPI_STATUS_IGNORE, error)
        call MPI_File_close(file, error)
#ifdef MPI_5
    case ('flush')
        if (rank /= 0) call wait_for_rank_0()
        call MPI_Buffer_attach(buffer, 4 * size(buffer), error)
        call MPI_Bsend(large, size(large), MPI_INTEGER, 2, 3, MPI_COMM_WORLD, error)
        call say_ready(rank)
        call MPI_Buffer_flush(error)
    case ('get_status')
        call MPI_Irecv(word, 1, MPI_INTEGER, mod(rank + 1, 3), 1, MPI_COMM_WORLD, request, error)
        call say_ready(rank)
        do while (.not. found)
            call MPI_Request_get_status_any(1, [request], total, found, MPI_STATUS_IGNORE, error)
        end do
#endif
    end select
    call say_ready(rank)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)

contains
    subroutine wait_for_rank_0()
        call say_ready(rank)
        call MPI_Recv(word, 1, MPI_INTEGER, rank - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    end subroutine
end program
